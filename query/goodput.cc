#include <map>

#include "analysis/health.h"
#include "analysis/wording.h"
#include "query/answers.h"
#include "query/rank_steps.h"
#include "trace/flaws.h"
#include "trace/sorting.h"
#include "trace/status.h"

namespace steptrace {
namespace {

struct Taken {
  uint32_t attempt;
  int64_t number;
  Interval period;
  int64_t checkpoint_ns;
  int64_t evaluation_ns;
  bool unfinished;

  int64_t training_ns() const { return period.Length() - checkpoint_ns - evaluation_ns; }
};

void Summarize(pb::GoodputResponse& response) {
  const auto share = [&](int64_t ns) {
    return static_cast<double>(ns) / static_cast<double>(response.wall_ns());
  };
  response.set_goodput(share(response.counted_ns()));
  const auto [ns, what] = std::max<std::pair<int64_t, std::string_view>>(
      {{response.repeated_ns(), "steps that were run again or cut short"},
       {response.checkpoint_ns(), "checkpoints"},
       {response.evaluation_ns(), "evaluation"},
       {response.stall_ns(), "stalls"},
       {response.restart_ns(), "restarts"},
       {response.other_ns(), "starting and ending"}});
  response.set_summary(fmt::format(
      "{} of its {} went to steps that counted{}.", WholePercent(response.goodput()),
      HumanDuration(response.wall_ns()),
      share(ns) < 0.005 ? "" : fmt::format(", and {} to {}", WholePercent(share(ns)), what)));
}

// The length of a stall that has not ended, as of the last that was heard of the job.
absl::StatusOr<int64_t> OpenStallNs(const JobView& view) {
  ASSIGN_OR_RETURN(const std::vector<pb::Heartbeat> agents, view.store().Heartbeats());
  const auto is_its_own = [&](const pb::RankHeartbeat& rank) { return rank.job() == view.job(); };
  int64_t last_heard_ns = 0;
  for (const pb::Heartbeat& agent : agents) {
    if (std::any_of(agent.ranks().begin(), agent.ranks().end(), is_its_own))
      last_heard_ns = std::max(last_heard_ns, agent.arrival_ns());
  }
  int64_t stall_ns = 0;
  for (const pb::JobHealth& job : JudgeJobs(agents, last_heard_ns)) {
    if (job.job() != view.job() || job.state() != "stalled" || view.only_steps()) continue;
    for (const pb::JobHealth::Rank& rank : job.ranks()) {
      if (rank.heartbeat().end_ns() == 0) stall_ns = std::max(stall_ns, rank.heartbeat().idle_ns());
    }
  }
  return stall_ns;
}

}  // namespace

// Ranks keep in step, so the lowest stands for the job.
absl::StatusOr<pb::GoodputResponse> AnswerGoodput(const JobView& view) {
  RETURN_IF_ERROR(CheckMatches(view));
  std::vector<Taken> steps;
  Interval wall;
  RETURN_IF_ERROR(
      LowestRanks(view, 1).ForEachStep([&](const Roster::Entry& entry, const pb::Step& step) {
        const pb::Capture& capture = entry.state.capture();
        if (!(capture.live() || capture.simulated()) || TimedSteps(step) == 0) return;
        steps.push_back({entry.attempt,
                         step.number(),
                         {EndNs(step) - PeriodNs(step), EndNs(step)},
                         step.phases().checkpoint_ns(),
                         step.phases().evaluation_ns(),
                         CountOf(pb::FLAW_STEP_UNFINISHED, step.flaws()) > 0});
        wall.Extend(steps.back().period);
        if (view.only_steps()) return;
        // The time of steps that have expired, or were deleted, was not lost.
        wall.Extend({entry.state.expired_steps() > 0 || (capture.live() && !IsComplete(entry.state))
                         ? EndNs(step)
                         : capture.start_ns(),
                     capture.end_ns()});
      }));
  pb::GoodputResponse response;
  response.set_simulated(view.IsSimulated());
  response.set_summary(
      "Cannot tell, because that takes every step, as `steptrace run` records them.");
  if (steps.empty() || wall.Length() <= 0) return response;

  std::ranges::sort(steps, {}, [](const Taken& step) { return step.period.start; });
  std::vector<double> lengths;
  absl::flat_hash_map<int64_t, uint32_t> last_attempts;
  for (const Taken& step : steps) {
    lengths.push_back(static_cast<double>(step.training_ns()));
    if (!step.unfinished) last_attempts[step.number] = step.attempt;
  }
  const auto usual_ns = static_cast<int64_t>(Median(lengths));
  // A job may have a stall time of its own, and the collector has judged by that.
  std::vector<pb::Finding> stalls;
  RETURN_IF_ERROR(view.ForEachFinding([&](const Roster::Entry&, const pb::Finding& finding) {
    if (finding.incident().kind() == "stall") stalls.push_back(finding);
  }));
  const auto stalled = [&](const Taken& step) {
    return step.training_ns() > 5 * usual_ns &&
           (step.training_ns() > kDefaultStallNs ||
            std::ranges::any_of(stalls, [&](const pb::Finding& stall) {
              return stall.has_step() ? stall.step() == step.number
                                      : step.period.Holds(stall.time_ns());
            }));
  };
  ASSIGN_OR_RETURN(int64_t accounted_ns, OpenStallNs(view));
  response.set_stall_ns(accounted_ns);
  for (size_t at = 0; at < steps.size(); ++at) {
    const Taken& step = steps[at];
    const bool opens = at == 0 || steps[at - 1].attempt != step.attempt;
    // An attempt's first step holds its warm-up, and that is no stall.
    const int64_t stall_ns = !opens && stalled(step) ? step.training_ns() - usual_ns : 0;
    const int64_t restart_ns =
        opens && at > 0 ? std::max<int64_t>(step.period.start - steps[at - 1].period.end, 0) : 0;
    if (step.unfinished || last_attempts[step.number] != step.attempt) {
      response.set_repeated_ns(response.repeated_ns() + step.training_ns() - stall_ns);
      response.set_repeated_steps(response.repeated_steps() + 1);
    } else {
      response.set_counted_ns(response.counted_ns() + step.training_ns() - stall_ns);
    }
    response.set_stall_ns(response.stall_ns() + stall_ns);
    response.set_restart_ns(response.restart_ns() + restart_ns);
    response.set_checkpoint_ns(response.checkpoint_ns() + step.checkpoint_ns);
    response.set_evaluation_ns(response.evaluation_ns() + step.evaluation_ns);
    accounted_ns += step.period.Length() + restart_ns;
  }
  response.set_wall_ns(std::max(wall.Length(), accounted_ns));
  response.set_other_ns(response.wall_ns() - accounted_ns);
  Summarize(response);
  return response;
}

}  // namespace steptrace
