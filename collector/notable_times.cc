#include "collector/notable_times.h"

#include "trace/sorting.h"

namespace steptrace {
namespace {

Interval Around(Interval times, int64_t margin_ns) {
  return {std::clamp(times.start, margin_ns - kTimeLimit, kTimeLimit) - margin_ns,
          std::clamp(times.end, -kTimeLimit, kTimeLimit - margin_ns) + margin_ns};
}

}  // namespace

void AddSlowSteps(const pb::StepRun& run, pb::CaptureState& state, std::vector<Interval>& times) {
  int64_t usual_ns = state.usual_period_ns();
  if (usual_ns == 0) {
    std::vector<int64_t> periods;
    for (const pb::Step& step : run.steps()) {
      if (TimedSteps(step) > 0) periods.push_back(TrainingNs(step));
    }
    if (periods.empty()) return;
    usual_ns = std::max<int64_t>(static_cast<int64_t>(Median(periods)), 1);
  }
  for (const pb::Step& step : run.steps()) {
    const int64_t ns = TrainingNs(step);
    if (TimedSteps(step) == 0 || ns <= 0) continue;
    if (2 * ns > 3 * usual_ns && !step.has_logged())
      times.push_back(Around({step.start_ns() - step.gap_ns(), EndNs(step)}, usual_ns));
    // It falls fast, after a warm-up, and rises slowly, so that a slowdown's first steps count.
    usual_ns += ns < usual_ns ? (ns - usual_ns) / 4 : std::min(ns - usual_ns, usual_ns / 16 + 1);
  }
  state.set_usual_period_ns(usual_ns);
}

void AddIncidents(const pb::Findings& findings, const pb::CaptureState& state,
                  std::vector<Interval>& times) {
  for (const pb::Finding& finding : findings.findings()) {
    if (!finding.has_incident() || !finding.has_time_ns()) continue;
    // A stall is seen long after the last step, and by another clock.
    const Interval instants = state.capture().live() && !state.run_ranges().empty()
                                  ? Interval{state.last_run_ns(), state.capture().end_ns()}
                                  : Interval{finding.time_ns(), finding.time_ns()};
    times.push_back(Around(instants, std::max(3 * state.usual_period_ns(), kMillisecond)));
  }
}

}  // namespace steptrace
