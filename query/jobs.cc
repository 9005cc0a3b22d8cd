#include <algorithm>
#include <map>

#include "absl/container/flat_hash_set.h"
#include "analysis/rollup.h"
#include "query/answers.h"
#include "trace/flaws.h"
#include "trace/status.h"

namespace steptrace {

absl::StatusOr<pb::JobRow> SummarizeJob(const JobView& view) {
  std::map<const Roster::Entry*, uint64_t> steps_of_capture;
  pb::Rollup total;
  if (view.filtered()) {
    RETURN_IF_ERROR(view.ForEachRun([&](const Roster::Entry& capture, pb::StepRun& run) {
      for (int position = 0; position < run.steps_size(); ++position) {
        if (!view.Passes(capture, run.steps(position))) continue;
        view.DropOtherDevices(*run.mutable_steps(position));
        Fold(MakeRow(capture.state.id(), run, position), total);
        steps_of_capture[&capture] += Covered(run.steps(position).logged().covers());
      }
      return absl::OkStatus();
    }));
  } else {
    ASSIGN_OR_RETURN(total, view.Total());
    for (const Roster::Entry& capture : view.roster().entries())
      steps_of_capture[&capture] = StoredSteps(capture.state);
  }

  pb::JobRow row;
  row.set_job(view.job());
  row.set_partial(total.has_partial() && !total.has_whole());
  *row.mutable_sums() = row.partial()                                ? total.partial()
                        : total.has_whole()                          ? total.whole()
                        : total.has_windows() && !total.has_logged() ? total.windows()
                                                                     : total.logged();
  // A log and traces tell of the same steps, so they are counted apart and not added.
  absl::flat_hash_map<std::pair<uint32_t, bool>, uint64_t> steps_of_rank;
  absl::flat_hash_set<uint32_t> ranks;
  for (const auto& [capture, steps] : steps_of_capture) {
    const pb::CaptureState& state = capture->state;
    if (state.capture().live() && !IsRank(state)) continue;
    ranks.insert(capture->rank);
    row.set_steps(std::max(row.steps(), steps_of_rank[{capture->rank, state.capture().logged()}] +=
                                        state.windowed() ? 0 : steps));
    row.set_attempts(std::max(row.attempts(), capture->attempt));
    row.set_simulated(row.simulated() || state.capture().simulated());
    row.set_events(row.events() + state.events() - state.expired_events());
    row.set_expired_events(row.expired_events() + state.expired_events());
    row.set_expired_steps(row.expired_steps() + state.expired_steps());
    for (const pb::Flaw flaw :
         {pb::FLAW_EVENT_UNREADABLE, pb::FLAW_EVENT_UNTIMED, pb::FLAW_EVENT_DROPPED}) {
      row.set_dropped_events(row.dropped_events() + CountOf(flaw, state.capture().flaws()));
    }
    row.set_bytes(row.bytes() + state.bytes());
    row.set_incomplete_captures(row.incomplete_captures() +
                                (state.capture().has_size() && !IsComplete(state)));
    row.set_last_arrival_ns(std::max(row.last_arrival_ns(), state.last_arrival_ns()));
  }
  row.set_ranks(static_cast<uint32_t>(ranks.size()));
  return row;
}

absl::StatusOr<pb::JobsResponse> AnswerJobs(const Snapshot& store, const pb::JobsRequest& request) {
  ASSIGN_OR_RETURN(const std::vector<pb::JobState> jobs, store.Jobs());
  pb::JobsResponse response;
  for (const pb::JobState& job : jobs) {
    ASSIGN_OR_RETURN(const JobView view, JobView::Open(store, job.name(), request.filter()));
    ASSIGN_OR_RETURN(pb::JobRow row, SummarizeJob(view));
    if (row.ranks() > 0) *response.add_jobs() = std::move(row);
  }
  return response;
}

void AddPart(pb::JobsResponse part, pb::JobsResponse& whole) {
  auto& jobs = *whole.mutable_jobs();
  MoveRows(*part.mutable_jobs(), jobs);
  std::sort(jobs.pointer_begin(), jobs.pointer_end(), [](const pb::JobRow* a, const pb::JobRow* b) {
    return a->last_arrival_ns() != b->last_arrival_ns()
               ? a->last_arrival_ns() > b->last_arrival_ns()
               : a->job() < b->job();
  });
}

}  // namespace steptrace
