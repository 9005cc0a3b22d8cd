#include "query/devices.h"

#include "absl/container/flat_hash_set.h"
#include "trace/status.h"

namespace steptrace {

absl::StatusOr<KnownDevices> FindDevices(const JobView& view) {
  KnownDevices known;
  const auto add = [&](int32_t index, const std::string& model, bool has_capacity,
                       int64_t capacity_bytes) {
    if (!view.PassesDevice(index)) return;
    KnownDevices::Device& device = known.devices[index];
    if (!model.empty()) device.model = model;
    if (has_capacity)
      device.capacity_bytes =
          std::min(device.capacity_bytes.value_or(capacity_bytes), capacity_bytes);
  };
  absl::flat_hash_set<uint32_t> ranks;
  absl::flat_hash_set<std::pair<std::string, int32_t>> places;
  uint32_t world_size = 0;
  for (const Roster::Entry* capture : view.Captures()) {
    if (capture->state.capture().logged()) continue;
    ranks.insert(capture->rank);
    // Hosts are mostly alike, so one GPU of each stands for the rest, and one host for each GPU.
    const auto& devices = capture->state.devices();
    const bool new_host = places.emplace(capture->state.capture().host(), kSomeGpu).second;
    if (!places.emplace("", devices.empty() ? kHost : *devices.rbegin()).second && !new_host)
      continue;
    ASSIGN_OR_RETURN(const pb::CaptureDetails details,
                     view.store().Details(view.job(), capture->state.id()));
    // Without its size, one process's trace may be one of many.
    if ((details.format() == "kineto" || details.format() == "live") && !details.has_world_size())
      world_size = UINT32_MAX;
    world_size = std::max(world_size, details.world_size());
    for (const pb::CaptureDetails::Gpu& gpu : details.gpus())
      add(gpu.index(), gpu.name(), gpu.has_memory_bytes(), gpu.memory_bytes());
  }
  known.ranks_missing = world_size > ranks.size();
  RETURN_IF_ERROR(view.ForEachFinding([&](const Roster::Entry&, const pb::Finding& finding) {
    const pb::Finding::Device& device = finding.device();
    if (finding.has_device())
      add(DeviceOf(finding), device.name(), device.has_capacity_bytes(), device.capacity_bytes());
  }));
  return known;
}

}  // namespace steptrace
