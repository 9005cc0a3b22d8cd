#include "query/memory.h"

#include "analysis/trends.h"
#include "query/answers.h"
#include "query/devices.h"
#include "trace/status.h"

namespace steptrace {
namespace {

using Devices = std::map<int32_t, pb::DeviceMemory>;

// `peaks` is a pb::DeviceFigures or a pb::Finding::Memory.
template <typename Peaks>
void Raise(const Peaks& peaks, std::optional<uint32_t> rank, std::optional<int64_t> step,
           pb::DeviceMemory& device) {
  if (peaks.has_peak_reserved_bytes()) {
    device.set_peak_reserved_bytes(
        std::max(device.peak_reserved_bytes(), peaks.peak_reserved_bytes()));
  }
  if constexpr (requires { peaks.peak_used_bytes(); }) {
    if (peaks.has_peak_used_bytes())
      device.set_peak_used_bytes(std::max(device.peak_used_bytes(), peaks.peak_used_bytes()));
  }
  if (!peaks.has_peak_allocated_bytes()) return;
  if (device.has_peak_allocated_bytes() &&
      peaks.peak_allocated_bytes() <= device.peak_allocated_bytes())
    return;
  device.set_peak_allocated_bytes(peaks.peak_allocated_bytes());
  rank ? device.set_rank(*rank) : device.clear_rank();
  step ? device.set_step(*step) : device.clear_step();
}

// A job that is started again plans the same nets again, so the log that plans the most counts.
class Plans {
 public:
  void Add(const Roster::Entry& capture, const pb::Finding& finding) {
    logs_[{DeviceOf(finding), capture.state.id()}].push_back(finding.plan());
  }

  void Describe(Devices& devices) const {
    for (const auto& [key, plans] : logs_) {
      pb::DeviceMemory planned;
      for (size_t at = 0; at < plans.size(); ++at) {
        const pb::Finding::Plan& plan = plans[at];
        const std::string net =
            plan.net_name().empty() ? fmt::format("net {}", plan.net() + 1) : plan.net_name();
        pb::Holder& layer = *planned.add_layers();
        layer.set_name(fmt::format("{} ({})", plan.layer(), net));
        layer.set_bytes(plan.layer_bytes());
        if (at + 1 < plans.size() && plans[at + 1].net() == plan.net()) continue;
        planned.add_nets()->set_name(net);
        planned.mutable_nets()->rbegin()->set_planned_bytes(plan.net_bytes());
        planned.set_planned_bytes(static_cast<int64_t>(
            static_cast<uint64_t>(planned.planned_bytes()) + plan.net_bytes()));
      }
      pb::DeviceMemory& device = devices[key.first];
      if (planned.planned_bytes() <= device.planned_bytes()) continue;
      SortRows(*planned.mutable_layers(), &pb::Holder::bytes);
      device.clear_nets();
      device.clear_layers();
      device.MergeFrom(planned);
    }
  }

 private:
  std::map<std::pair<int32_t, uint64_t>, std::vector<pb::Finding::Plan>> logs_;
};

}  // namespace

void MemoryPeaks::Add(const Roster::Entry& capture, const pb::Step& step) {
  for (const pb::DeviceFigures& figures : step.devices()) {
    if (!figures.has_peak_allocated_bytes() && !figures.has_peak_reserved_bytes() &&
        !figures.has_peak_used_bytes())
      continue;
    Raise(figures, capture.rank, step.number(), devices_[DeviceOf(figures)]);
    Levels& levels = steps_[DeviceOf(figures)][{capture.attempt, step.number()}];
    if (figures.has_peak_allocated_bytes())
      levels.allocated = std::max(levels.allocated, figures.peak_allocated_bytes());
    if (figures.has_peak_reserved_bytes())
      levels.reserved = std::max(levels.reserved, figures.peak_reserved_bytes());
    if (figures.has_peak_used_bytes())
      levels.used = std::max(levels.used, figures.peak_used_bytes());
  }
}

void MemoryPeaks::AddGrowth(int32_t index, pb::DeviceMemory& device) const {
  if (!steps_.contains(index)) return;
  uint32_t last_attempt = 0;
  for (const auto& entry : steps_)
    last_attempt = std::max(last_attempt, entry.second.all().rbegin()->first.first);
  std::vector<double> levels;
  Interval numbers;
  for (const auto& [key, peaks] : steps_.at(index).all()) {
    if (key.first != last_attempt) continue;
    levels.push_back(static_cast<double>(std::max<int64_t>(
        device.has_peak_allocated_bytes() ? peaks.allocated : std::max(peaks.reserved, peaks.used),
        0)));
    numbers.Extend({key.second, key.second});
  }
  const std::optional<double> growth = FindGrowth(levels);
  if (!growth) return;
  // Not every step need have been recorded.
  const double bytes =
      *growth * static_cast<double>(levels.size() - 1) / static_cast<double>(numbers.Length());
  device.set_growth_bytes_per_step(bytes);
  // What the driver holds beyond the allocator is not there to be had.
  const int64_t overhead =
      device.has_peak_reserved_bytes()
          ? std::max<int64_t>(device.peak_used_bytes() - device.peak_reserved_bytes(), 0)
          : 0;
  if (device.has_capacity_bytes())
    device.set_steps_until_full(static_cast<uint64_t>(
        std::max(static_cast<double>(device.capacity_bytes() - overhead) - levels.back(), 0.0) /
        bytes));
}

absl::StatusOr<pb::MemoryResponse> MemoryPeaks::DescribeDevices(const JobView& view) {
  Devices devices = std::move(devices_);
  Plans plans;
  RETURN_IF_ERROR(
      view.ForEachFinding([&](const Roster::Entry& capture, const pb::Finding& finding) {
        if (finding.has_plan()) plans.Add(capture, finding);
        if (finding.has_memory()) {
          Raise(finding.memory(), finding.has_rank() ? std::optional(finding.rank()) : std::nullopt,
                finding.has_step() ? std::optional(finding.step()) : std::nullopt,
                devices[DeviceOf(finding)]);
        }
        const auto device = devices.find(DeviceOf(finding));
        if (!finding.peak().holders().empty() && device != devices.end() &&
            !device->second.has_alive() &&
            device->second.peak_allocated_bytes() == finding.peak().bytes()) {
          *device->second.mutable_alive() = finding.peak();
        }
      }));
  plans.Describe(devices);

  pb::MemoryResponse response;
  response.set_simulated(view.IsSimulated());
  ASSIGN_OR_RETURN(KnownDevices known, FindDevices(view));
  for (auto& [index, device] : devices) {
    device.set_device(DeviceName(index));
    if (const auto capacity = known.devices[index].capacity_bytes)
      device.set_capacity_bytes(*capacity);
    AddGrowth(index, device);
    response.add_devices()->Swap(&device);
  }
  if (auto& listed = *response.mutable_devices(); devices.contains(kHost)) {
    std::rotate(listed.pointer_begin(), listed.pointer_begin() + 1, listed.pointer_end());
  }
  return response;
}

void MemoryPeaks::DescribeSteps(pb::MemoryResponse& response) const {
  for (const auto& [device, steps] : steps_) {
    const std::string name = DeviceName(device);
    for (const auto& [key, levels] : steps.all()) {
      pb::MemoryResponse::OfStep& row = *response.add_steps();
      row.set_attempt(key.first);
      row.set_step(key.second);
      row.set_device(name);
      if (levels.allocated >= 0) row.set_peak_allocated_bytes(levels.allocated);
      if (levels.reserved >= 0) row.set_peak_reserved_bytes(levels.reserved);
      if (levels.used >= 0) row.set_peak_used_bytes(levels.used);
    }
  }
  auto& rows = *response.mutable_steps();
  std::stable_sort(rows.pointer_begin(), rows.pointer_end(), [](const auto* a, const auto* b) {
    return std::pair(a->attempt(), a->step()) < std::pair(b->attempt(), b->step());
  });
}

absl::StatusOr<pb::MemoryResponse> AnswerMemory(const JobView& view) {
  MemoryPeaks peaks;
  RETURN_IF_ERROR(view.ForEachStep(
      [&](const Roster::Entry& capture, const pb::Step& step) { peaks.Add(capture, step); }));
  ASSIGN_OR_RETURN(pb::MemoryResponse response, peaks.DescribeDevices(view));
  peaks.DescribeSteps(response);
  return response;
}

}  // namespace steptrace
