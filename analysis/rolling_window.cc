#include "analysis/rolling_window.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "analysis/host_sums.h"
#include "trace/flaws.h"
#include "trace/step_parts.h"

namespace steptrace {
namespace {

// Over a minute of 1 ms steps.
constexpr size_t kMaxSteps = 65536;

struct DeviceSums {
  double window_ns = 0;
  RollingFigures::Shares ns;
};

void Raise(std::optional<int64_t>& peak, int64_t bytes) {
  peak = std::max(peak.value_or(0), bytes);
}

void AddWork(const pb::WorkFigures& work, int64_t duration_ns, DeviceSums& sums) {
  sums.window_ns += static_cast<double>(duration_ns);
  sums.ns.busy += static_cast<double>(BusyNs(work));
  sums.ns.compute += static_cast<double>(work.compute_ns());
  sums.ns.exposed_comm += static_cast<double>(work.exposed_comm_ns());
  sums.ns.exposed_copy += static_cast<double>(work.exposed_copy_ns());
  for (const pb::StreamFigures& stream : work.streams()) {
    sums.ns.streams[stream.stream()] += static_cast<double>(stream.busy_ns());
  }
}

void AddSamples(const pb::DeviceFigures& device, RollingFigures::Device& out) {
  if (device.has_peak_used_bytes()) Raise(out.peak_used_bytes, device.peak_used_bytes());
  if (device.has_capacity_bytes()) out.capacity_bytes = device.capacity_bytes();
  if (device.has_sm_clock_mhz()) out.sm_clock_mhz = device.sm_clock_mhz();
  out.sampled_steps += device.has_throttle_reasons();
  for (size_t at = 0; at < kThrottleReasons.size(); ++at)
    out.throttled_steps[at] += (device.throttle_reasons() & kThrottleReasons[at].first) != 0;
}

void SetShares(const std::map<int32_t, DeviceSums>& devices, RollingFigures& figures) {
  struct Stream {
    double share;
    const std::string* name;
    RollingFigures::Shares* device;
  };
  std::vector<Stream> streams;
  for (const auto& [device, sums] : devices) {
    const double whole = sums.window_ns;
    if (whole == 0) continue;
    RollingFigures::Shares& shares = figures.devices[device].shares.emplace(
        RollingFigures::Shares{sums.ns.busy / whole, sums.ns.compute / whole,
                               sums.ns.exposed_comm / whole, sums.ns.exposed_copy / whole});
    for (const auto& [name, busy_ns] : sums.ns.streams)
      streams.push_back({busy_ns / whole, &name, &shares});
  }
  std::ranges::stable_sort(streams, std::greater(), &Stream::share);
  for (size_t at = 0; at < streams.size(); ++at) {
    const Stream& stream = streams[at];
    double& share =
        stream.device->streams[at < RollingFigures::kMaxStreams ? *stream.name : "other"];
    // Streams overlap, but together they are never busier than their device.
    share = std::min(share + stream.share, stream.device->busy);
  }
}

// By nearest rank, so that each quantile is a step that happened.
RollingFigures::Spread SpreadOf(std::vector<int64_t>& values, uint64_t count, double sum_ns) {
  std::ranges::sort(values);
  RollingFigures::Spread spread = {.count = count, .sum_ns = sum_ns};
  for (size_t at = 0; at < spread.quantiles_ns.size(); ++at) {
    const double rank =
        std::ceil(RollingFigures::kQuantiles[at] * static_cast<double>(values.size()));
    spread.quantiles_ns[at] = values[static_cast<size_t>(rank) - 1];
  }
  return spread;
}

}  // namespace

bool RollingWindow::Add(const pb::Step& step, const pb::Capture& capture, int64_t arrival_ns) {
  const bool partial = IsPartial(step);
  Totals& totals = totals_[partial];
  totals.count += TimedSteps(step);
  totals.duration_ns +=
      static_cast<double>(step.duration_ns()) * static_cast<double>(TimedSteps(step));
  totals.period_ns += static_cast<double>(TrainingNs(step)) * static_cast<double>(TimedSteps(step));
  const int64_t end = EndNs(step);
  const Latest incoming = {
      capture.numbered() && !IsWindow(step) ? std::optional(step.number()) : std::nullopt,
      Hash(capture.host()) ^ Hash(capture.process()), capture.clock(),
      capture.clock() == pb::CLOCK_EPOCH && end > arrival_ns + length_ns_, IsWindow(step)};
  if (latest_.window && !incoming.window) steps_.clear();
  if (incoming.window && !latest_.window && !steps_.empty() &&
      end < steps_.back().end_ns + length_ns_)
    return false;
  if (!steps_.empty() && end <= steps_.back().end_ns - length_ns_) {
    // Usually this is an old trace that comes late, and the window stays where it is. But the
    // window must not stay pinned to a step whose time is plainly the wrong one of the two.
    const bool latest_is_wild =
        latest_.clock != incoming.clock ||
        // Each log counts time from its own first line.
        incoming.clock == pb::CLOCK_NONE || (latest_.in_the_future && !incoming.in_the_future) ||
        (latest_.process == incoming.process && latest_.number && incoming.number > latest_.number);
    if (!latest_is_wild) return false;
    steps_.clear();
  }
  const auto place = std::ranges::upper_bound(steps_, end, {}, &Held::end_ns);
  const bool is_latest = place == steps_.end();
  if (is_latest) latest_ = incoming;
  steps_.insert(place, {end, partial, step.SerializeAsString()});
  while (steps_.front().end_ns <= steps_.back().end_ns - length_ns_ || steps_.size() > kMaxSteps) {
    steps_.pop_front();
  }
  return is_latest;
}

RollingFigures RollingWindow::Figures() const {
  RollingFigures figures;
  if (steps_.empty()) return figures;
  figures.partial = std::ranges::all_of(steps_, &Held::partial);
  figures.last_step = latest_.number;
  if (latest_.clock == pb::CLOCK_EPOCH) figures.last_step_end_ns = steps_.back().end_ns;

  std::vector<int64_t> durations;
  std::vector<int64_t> periods;
  std::map<int32_t, DeviceSums> devices;
  double input_ns = 0;
  double input_traced_ns = 0;
  double wait_ns = 0;
  double parted_ns = 0;
  HostSums host;
  pb::Step step;
  for (const Held& held : steps_) {
    if (held.partial != figures.partial || !step.ParseFromString(held.step)) continue;
    for (const pb::Reading& reading : ValuesOf(step)) {
      if (reading.name() == "loss") figures.loss = reading.value();
    }
    if (TimedSteps(step) > 0) {
      durations.push_back(step.duration_ns());
      periods.push_back(TrainingNs(step));
    }
    if (const std::optional<Parts> parts = PartsOf(step)) {
      wait_ns += (*parts)[kWait];
      parted_ns += Sum(*parts);
    }
    host.AddPhases(step);
    host.AddCounts(step);
    if (step.has_input_wait_ns()) {
      input_ns += static_cast<double>(step.input_wait_ns());
      input_traced_ns += static_cast<double>(PeriodNs(step));
    }
    for (const pb::DeviceFigures& device : step.devices()) {
      RollingFigures::Device& out = figures.devices[DeviceOf(device)];
      if (device.has_work()) AddWork(device.work(), step.duration_ns(), devices[DeviceOf(device)]);
      if (device.has_peak_allocated_bytes())
        Raise(out.peak_allocated_bytes, device.peak_allocated_bytes());
      if (device.has_peak_reserved_bytes())
        Raise(out.peak_reserved_bytes, device.peak_reserved_bytes());
      AddSamples(device, out);
    }
  }
  SetShares(devices, figures);
  figures.throughput = host.Throughput();
  while (figures.throughput.size() > RollingFigures::kMaxCounts)
    figures.throughput.erase(std::prev(figures.throughput.end()));
  for (const auto& [name, share] : host.PhaseShares()) figures.phases[name] = share;
  if (wait_ns > 0) figures.wait_share = wait_ns / parted_ns;
  if (input_traced_ns > 0) figures.input_share = input_ns / input_traced_ns;
  if (!durations.empty()) {
    const Totals& totals = totals_[totals_[0].count == 0];
    figures.duration = SpreadOf(durations, totals.count, totals.duration_ns);
    figures.period = SpreadOf(periods, totals.count, totals.period_ns);
  }
  return figures;
}

RollingFigures Combine(RollingFigures traced, const RollingFigures& logged) {
  if (logged.loss) traced.loss = logged.loss;
  // A log has every step, and traces have only some, so the log's step time is the more current.
  if (logged.duration) {
    traced.duration = logged.duration;
    traced.period = logged.period;
  }
  if (logged.last_step) traced.last_step = logged.last_step;
  traced.devices.insert(logged.devices.begin(), logged.devices.end());
  return traced;
}

}  // namespace steptrace
