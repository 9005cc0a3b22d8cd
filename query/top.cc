#include "analysis/health.h"
#include "query/answers.h"
#include "trace/status.h"

namespace steptrace {
namespace {

// The most troubled first.
constexpr std::array<std::string_view, 9> kStates = {"stalled",   "failing",   "agent_lost",
                                                     "straggler", "slower",    "starting",
                                                     "paused",    "finishing", "healthy"};

absl::Status JudgeSpeed(const JobView& whole, pb::JobHealth& job) {
  constexpr int64_t kLately = 100;
  if (whole.Captures().empty()) return absl::OkStatus();
  const Roster::Entry& latest = *whole.Captures().back();
  pb::Filter filter;
  filter.add_attempts(latest.attempt);
  filter.set_first_step(latest.state.last_step() - kLately);
  const JobView view = whole.With(filter);
  ASSIGN_OR_RETURN(const pb::StragglersResponse stragglers, GlanceAtStragglers(view));
  if (stragglers.verdict() == "straggler") {
    job.set_state("straggler");
    job.set_summary(stragglers.summary());
    for (const auto& straggler : stragglers.stragglers()) job.add_culprits(straggler.rank());
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(const pb::WhyResponse why, AnswerWhy(view));
  if (why.verdict() != "slower") return absl::OkStatus();
  job.set_state("slower");
  job.set_summary(why.summary());
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<pb::JobHealth> HealthOf(const JobView& view) {
  ASSIGN_OR_RETURN(std::vector<pb::Heartbeat> agents, view.store().Heartbeats());
  for (pb::JobHealth& job : JudgeJobs(agents, NowNs())) {
    if (job.job() == view.job() && !view.only_steps()) return std::move(job);
  }
  return pb::JobHealth();
}

absl::StatusOr<pb::TopResponse> AnswerTop(const Snapshot& store, const pb::TopRequest& request) {
  ASSIGN_OR_RETURN(const std::vector<pb::Heartbeat> agents, store.Heartbeats());
  pb::TopResponse response;
  for (pb::JobHealth& job : JudgeJobs(agents, NowNs())) {
    if (!request.job().empty() && job.job() != request.job()) continue;
    const absl::StatusOr<JobView> view = JobView::Open(store, job.job(), {});
    if (view.ok() && job.state() == "healthy") RETURN_IF_ERROR(JudgeSpeed(*view, job));
    response.add_jobs()->Swap(&job);
  }
  return response;
}

void AddPart(pb::TopResponse part, pb::TopResponse& whole) {
  auto& jobs = *whole.mutable_jobs();
  MoveRows(*part.mutable_jobs(), jobs);
  const auto place = [](const pb::JobHealth* job) {
    return std::pair(std::ranges::find(kStates, job->state()), std::string_view(job->job()));
  };
  std::sort(jobs.pointer_begin(), jobs.pointer_end(),
            [&](const pb::JobHealth* a, const pb::JobHealth* b) { return place(a) < place(b); });
}

}  // namespace steptrace
