#include <algorithm>
#include <map>

#include "analysis/rollup.h"
#include "query/answers.h"
#include "trace/flaws.h"
#include "trace/status.h"

namespace steptrace {
namespace {

bool HoldsAll(const google::protobuf::RepeatedField<uint32_t>& ranges, uint32_t count) {
  return count == 0 || (ranges.size() == 2 && ranges[0] == 0 && ranges[1] == count);
}

bool IsIncomplete(const pb::CaptureState& state) {
  const pb::CaptureSize& size = state.capture().size();
  return !HoldsAll(state.block_ranges(), size.blocks()) ||
         !HoldsAll(state.run_ranges(), size.step_runs());
}

absl::StatusOr<pb::JobRow> Summarize(const JobView& view, bool filtered) {
  std::map<const Roster::Entry*, uint64_t> steps_of_capture;
  pb::Rollup total;
  if (filtered) {
    RETURN_IF_ERROR(view.ForEachRun([&](const Roster::Entry& capture, pb::StepRun& run) {
      for (int position = 0; position < run.steps_size(); ++position) {
        if (!view.Passes(capture, run.steps(position))) continue;
        view.DropOtherDevices(*run.mutable_steps(position));
        Fold(MakeRow(capture.state.id(), run, position), total);
        ++steps_of_capture[&capture];
      }
      return absl::OkStatus();
    }));
  } else {
    ASSIGN_OR_RETURN(total, view.Total());
    for (const Roster::Entry& capture : view.roster().entries())
      steps_of_capture[&capture] = capture.state.steps();
  }

  pb::JobRow row;
  row.set_job(view.job());
  row.set_partial(total.has_partial() && !total.has_whole());
  *row.mutable_sums() = row.partial() ? total.partial() : total.whole();
  absl::flat_hash_map<uint32_t, uint64_t> steps_of_rank;
  for (const auto& [capture, steps] : steps_of_capture) {
    const pb::CaptureState& state = capture->state;
    row.set_steps(std::max(row.steps(), steps_of_rank[capture->rank] += steps));
    row.set_attempts(std::max(row.attempts(), capture->attempt));
    row.set_simulated(row.simulated() || state.capture().simulated());
    row.set_events(row.events() + state.events());
    for (const pb::Flaw flaw : {pb::FLAW_EVENT_UNREADABLE, pb::FLAW_EVENT_UNTIMED}) {
      row.set_dropped_events(row.dropped_events() + CountOf(flaw, state.capture().flaws()));
    }
    row.set_bytes(row.bytes() + state.bytes());
    row.set_incomplete_captures(row.incomplete_captures() + IsIncomplete(state));
    row.set_last_arrival_ns(std::max(row.last_arrival_ns(), state.last_arrival_ns()));
  }
  row.set_ranks(static_cast<uint32_t>(steps_of_rank.size()));
  return row;
}

}  // namespace

absl::StatusOr<pb::JobsResponse> AnswerJobs(const Snapshot& store, const pb::JobsRequest& request) {
  ASSIGN_OR_RETURN(std::vector<pb::JobState> jobs, store.Jobs());
  std::ranges::sort(jobs, {}, [](const pb::JobState& job) {
    return std::pair<int64_t, std::string_view>(-job.last_arrival_ns(), job.name());
  });
  pb::JobsResponse response;
  for (const pb::JobState& job : jobs) {
    ASSIGN_OR_RETURN(const JobView view, JobView::Open(store, job.name(), request.filter()));
    ASSIGN_OR_RETURN(pb::JobRow row, Summarize(view, request.filter().ByteSizeLong() > 0));
    if (row.ranks() > 0) *response.add_jobs() = std::move(row);
  }
  return response;
}

}  // namespace steptrace
