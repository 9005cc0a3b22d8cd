#include <map>
#include <tuple>

#include "analysis/trends.h"
#include "query/answers.h"
#include "query/devices.h"
#include "query/totals.h"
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

// By attempt, step and device.
using Steps = std::map<std::tuple<uint32_t, int64_t, int32_t>, pb::DeviceMemory>;

void AddGrowth(int32_t index, const Steps& steps, pb::DeviceMemory& device) {
  std::vector<double> levels;
  Interval numbers;
  for (const auto& [key, peaks] : steps) {
    if (std::get<0>(key) != std::get<0>(steps.rbegin()->first) || std::get<2>(key) != index)
      continue;
    levels.push_back(
        static_cast<double>(device.has_peak_allocated_bytes()
                                ? peaks.peak_allocated_bytes()
                                : std::max(peaks.peak_reserved_bytes(), peaks.peak_used_bytes())));
    numbers.Extend({std::get<1>(key), std::get<1>(key)});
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

absl::StatusOr<pb::MemoryResponse> AnswerMemory(const JobView& view) {
  Devices devices;
  Steps steps;
  RETURN_IF_ERROR(view.ForEachStep([&](const Roster::Entry& capture, const pb::Step& step) {
    for (const pb::DeviceFigures& figures : step.devices()) {
      if (!figures.has_peak_allocated_bytes() && !figures.has_peak_reserved_bytes() &&
          !figures.has_peak_used_bytes())
        continue;
      Raise(figures, capture.rank, step.number(), devices[DeviceOf(figures)]);
      Raise(figures, capture.rank, step.number(),
            steps[{capture.attempt, step.number(), DeviceOf(figures)}]);
    }
  }));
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
  response.set_simulated(IsSimulated(view));
  ASSIGN_OR_RETURN(KnownDevices known, FindDevices(view));
  for (auto& [index, device] : devices) {
    device.set_device(DeviceName(index));
    if (const auto capacity = known.devices[index].capacity_bytes)
      device.set_capacity_bytes(*capacity);
    AddGrowth(index, steps, device);
    response.add_devices()->Swap(&device);
  }
  if (auto& listed = *response.mutable_devices(); devices.contains(kHost)) {
    std::rotate(listed.pointer_begin(), listed.pointer_begin() + 1, listed.pointer_end());
  }
  for (const auto& [key, peaks] : steps) {
    pb::MemoryResponse::OfStep& row = *response.add_steps();
    row.set_attempt(std::get<0>(key));
    row.set_step(std::get<1>(key));
    row.set_device(DeviceName(std::get<2>(key)));
    if (peaks.has_peak_allocated_bytes())
      row.set_peak_allocated_bytes(peaks.peak_allocated_bytes());
    if (peaks.has_peak_reserved_bytes()) row.set_peak_reserved_bytes(peaks.peak_reserved_bytes());
    if (peaks.has_peak_used_bytes()) row.set_peak_used_bytes(peaks.peak_used_bytes());
  }
  return response;
}

}  // namespace steptrace
