#include "analysis/step_statistics.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "trace/flaws.h"
#include "trace/sorting.h"

namespace steptrace {
namespace {

constexpr size_t kStretches = 60;

using Duration = std::pair<int64_t, uint64_t>;

// The longest that has fewer than `steps` steps before it, in their order. It reorders them.
int64_t DurationAt(std::span<Duration> durations, double steps) {
  while (durations.size() > 1) {
    const size_t half = durations.size() / 2;
    std::ranges::nth_element(durations, durations.begin() + static_cast<ptrdiff_t>(half));
    double below = 0;
    for (const Duration& duration : durations.first(half))
      below += static_cast<double>(duration.second);
    durations = below < steps ? durations.subspan(half) : durations.first(half);
    if (below < steps) steps -= below;
  }
  return durations[0].first;
}

void SetSpread(std::vector<Duration> durations, pb::OverviewResponse::StepTime& time) {
  double steps = 0;
  double total_ns = 0;
  for (const auto& [ns, count] : durations) {
    steps += static_cast<double>(count);
    total_ns += static_cast<double>(ns) * static_cast<double>(count);
  }
  time.set_mean_ns(std::llround(total_ns / steps));
  time.set_min_ns(std::ranges::min(durations).first);
  time.set_max_ns(std::ranges::max(durations).first);
  time.set_median_ns(DurationAt(durations, 0.5 * steps));
  time.set_p95_ns(DurationAt(durations, 0.95 * steps));
}

void SetPeriods(std::span<const int64_t> periods, pb::OverviewResponse::StepTime& time) {
  const size_t stretches = std::min(periods.size(), kStretches);
  for (size_t at = 0; at < stretches; ++at) {
    const size_t first = at * periods.size() / stretches;
    const std::span stretch = periods.subspan(first, (at + 1) * periods.size() / stretches - first);
    double total_ns = 0;
    for (const int64_t ns : stretch) total_ns += static_cast<double>(ns);
    time.add_periods_ns(std::llround(total_ns / static_cast<double>(stretch.size())));
  }
}

void SetTrend(std::span<const int64_t> periods, pb::OverviewResponse::StepTime& time) {
  if (periods.size() < 5) return;
  const size_t third = (periods.size() + 1) / 3;
  if (const double before = Median(periods.first(third)); before > 0)
    time.set_trend(Median(periods.last(third)) / before - 1);
}

}  // namespace

void StepStatistics::Add(uint32_t attempt, uint32_t rank, const pb::Step& step) {
  Sums& sums = sums_[step.has_logged() ? kLogged : IsPartial(step) ? kPartial : kWhole];
  sums.any = true;
  if (IsWindow(step))
    capture_ns_ = std::max(capture_ns_, windowed_ns_[{attempt, rank}] += PeriodNs(step));
  if (step.source() == pb::STEP_SOURCE_CAPTURE)
    capture_ns_ = std::max(capture_ns_, step.duration_ns());
  if (TimedSteps(step) > 0) {
    sums.source = step.source();
    sums.durations.emplace_back(step.duration_ns(), TimedSteps(step));
    // A live process's first step holds its warm-up, and where it starts is a guess.
    if (step.has_phases() && !step.has_gap_ns()) sums.first_steps.emplace(attempt, step.number());
    int64_t& period = sums.periods[{attempt, step.number()}];
    period = std::max(period, TrainingNs(step));
  }
  sums.host.AddPhases(step);
  if (!step.counts().empty() || sums.counting_ranks.contains(rank))
    sums.counting_ranks[rank].AddCounts(step);
  double input_copy_ns = 0;
  int gpus = 0;
  for (const pb::DeviceFigures& device : step.devices()) {
    if (!device.has_work()) continue;
    const pb::WorkFigures& work = device.work();
    ++gpus;
    input_copy_ns += static_cast<double>(work.exposed_input_copy_ns());
    sums.gpu_step_ns += static_cast<double>(step.duration_ns());
    sums.gpu_period_ns += static_cast<double>(PeriodNs(step));
    sums.compute_ns += static_cast<double>(work.compute_ns());
    sums.comm_ns += static_cast<double>(work.exposed_comm_ns());
    sums.copy_ns += static_cast<double>(work.exposed_copy_ns());
    // A wait for input may overlap communication or copies, which have their own shares.
    sums.starved_ns +=
        static_cast<double>(std::min(step.input_wait_ns(), PeriodNs(step) - BusyNs(work)));
  }
  if (!step.has_input_wait_ns()) return;
  pb::InputResponse& input = sums.input;
  input.set_steps(input.steps() + 1);
  input.set_period_ns(input.period_ns() + static_cast<double>(PeriodNs(step)));
  input.set_wait_ns(input.wait_ns() + static_cast<double>(step.input_wait_ns()));
  input.set_copy_ns(input.copy_ns() + input_copy_ns / std::max(gpus, 1));
}

void StepStatistics::Describe(pb::OverviewResponse& overview) const {
  const Sums& traced = Traced();
  // Traces are usually a sample of the steps that a log has.
  uint64_t logged_steps = 0;
  for (const auto& row : sums_[kLogged].durations) logged_steps += row.second;
  const Sums& timed = logged_steps > sums_[kWhole].periods.all().size() ? sums_[kLogged] : traced;
  overview.set_partial(traced.any && !sums_[kWhole].any);
  if (!timed.durations.empty()) {
    pb::OverviewResponse::StepTime& time = *overview.mutable_step_time();
    time.set_source(timed.source);
    SetSpread(timed.durations, time);
    std::vector<int64_t> periods;
    periods.reserve(timed.periods.all().size());
    size_t in_last_attempt = 0;
    for (const auto& [step, period] : timed.periods.all()) {
      periods.push_back(period);
      in_last_attempt += step.first == timed.periods.all().rbegin()->first.first &&
                         !timed.first_steps.contains(step);
    }
    SetPeriods(periods, time);
    SetTrend(std::span(periods).last(in_last_attempt), time);
  } else if (capture_ns_ > 0) {
    overview.set_capture_ns(capture_ns_);
  }
  for (const auto& [name, share] : traced.host.PhaseShares()) {
    overview.add_phases()->set_name(std::string(name));
    overview.mutable_phases()->rbegin()->set_share(share);
  }
  std::map<std::string, double> rates;
  for (const auto& entry : traced.counting_ranks) {
    for (const auto& [name, rate] : entry.second.Throughput()) rates[name] += rate;
  }
  for (const auto& [name, rate] : rates) {
    overview.add_throughput()->set_name(name);
    overview.mutable_throughput()->rbegin()->set_value(rate);
  }
  if (traced.gpu_step_ns == 0) return;
  const double busy_ns = traced.compute_ns + traced.comm_ns + traced.copy_ns;
  pb::OverviewResponse::Breakdown& shares = *overview.mutable_breakdown();
  shares.set_compute(traced.compute_ns / traced.gpu_period_ns);
  shares.set_exposed_comm(traced.comm_ns / traced.gpu_period_ns);
  shares.set_exposed_copy(traced.copy_ns / traced.gpu_period_ns);
  shares.set_input_wait(traced.starved_ns / traced.gpu_period_ns);
  shares.set_other_idle((traced.gpu_period_ns - busy_ns - traced.starved_ns) /
                        traced.gpu_period_ns);
  shares.set_utilization(busy_ns / traced.gpu_step_ns);
  shares.set_compute_of_step(traced.compute_ns / traced.gpu_step_ns);
}

pb::InputResponse StepStatistics::Input() const {
  pb::InputResponse input = Traced().input;
  input.set_verdict("unknown");
  if (input.period_ns() == 0) return input;
  input.set_partial(!sums_[kWhole].any);
  input.set_share(std::min((input.wait_ns() + input.copy_ns()) / input.period_ns(), 1.0));
  input.set_verdict(input.share() >= 0.2    ? "highly_input_bound"
                    : input.share() >= 0.05 ? "moderately_input_bound"
                                            : "not_input_bound");
  return input;
}

}  // namespace steptrace
