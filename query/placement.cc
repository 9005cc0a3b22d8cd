#include <set>

#include "absl/container/flat_hash_set.h"
#include "query/answers.h"
#include "query/devices.h"
#include "query/totals.h"
#include "trace/status.h"
#include "trace/text.h"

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

absl::StatusOr<pb::PlacementResponse> AnswerPlacement(const JobView& view) {
  std::map<int32_t, std::set<std::string>> ops;
  std::map<int32_t, std::set<std::string>> launches;
  RETURN_IF_ERROR(ForEachName(
      view, TotalsOf::kOps, [&](const pb::Shape& shape, const NameTotal& total, const pb::Launch*) {
        if (IsRuntimeCall(shape.role()) && total.device_ns == 0) return;
        const int32_t device = total.device_ns > 0 ? total.gpu : DeviceOf(shape);
        if (!view.PassesDevice(device)) return;
        (IsRuntimeCall(shape.role()) ? launches : ops)[device].insert(
            shape.node().empty() ? Demangled(shape.name()) : shape.node());
      }));
  // A runtime call is no op. It is listed only where nothing else shows that a device had work.
  ops.merge(launches);
  RETURN_IF_ERROR(view.ForEachFinding([&](const Roster::Entry&, const pb::Finding& finding) {
    if (finding.has_placed_op()) ops[DeviceOf(finding)].insert(finding.placed_op());
  }));
  pb::PlacementResponse response;
  response.set_simulated(IsSimulated(view));
  // Where nothing at all is known to be placed, a device with no ops is unknown and not idle.
  if (ops.empty()) return response;
  ASSIGN_OR_RETURN(KnownDevices known, FindDevices(view));
  for (const auto& device : known.devices) {
    if (device.first != kSomeGpu && !ops.contains(kSomeGpu)) ops.try_emplace(device.first);
  }
  for (const auto& [device, names] : ops) {
    pb::DevicePlacement& row = *response.add_devices();
    row.set_device(DeviceName(device));
    row.set_model(known.devices[device].model);
    row.mutable_ops()->Add(names.begin(), names.end());
  }
  return response;
}

}  // namespace steptrace
