#include <algorithm>
#include <tuple>

#include "query/answers.h"
#include "trace/status.h"
#include "trace/step_checks.h"

namespace steptrace {
namespace {

constexpr int kRowsPerPage = 512;

bool Holds(const google::protobuf::RepeatedField<uint32_t>& ranges, uint32_t index) {
  return (std::upper_bound(ranges.begin(), ranges.end(), index) - ranges.begin()) % 2 == 1;
}

absl::StatusOr<std::vector<StepRef>> SelectAfter(const JobView& view, const pb::Cursor& cursor) {
  std::vector<StepRef> steps;
  for (const Roster::Entry* capture : view.Captures()) {
    const auto found = cursor.captures().find(capture->state.id());
    const pb::Cursor::OfCapture seen =
        found == cursor.captures().end() ? pb::Cursor::OfCapture() : found->second;
    if (std::ranges::equal(seen.run_ranges(), capture->state.run_ranges())) continue;
    // Runs that came in order are followed only by later ones.
    const bool in_order = seen.run_ranges_size() == 2 && seen.run_ranges(0) == 0;
    RETURN_IF_ERROR(view.store().ForEachStepRun(
        view.job(), capture->state,
        {in_order ? std::clamp(seen.last_run_ns(), -kTimeLimit, kTimeLimit) : -kTimeLimit,
         kTimeLimit},
        [&](const pb::StepRun& run) {
          if (!Holds(seen.run_ranges(), run.index())) view.SelectFromRun(*capture, run, steps);
          return absl::OkStatus();
        }));
  }
  return steps;
}

pb::Cursor CursorOf(const JobView& view) {
  pb::Cursor cursor;
  for (const Roster::Entry* capture : view.Captures()) {
    pb::Cursor::OfCapture& seen = (*cursor.mutable_captures())[capture->state.id()];
    *seen.mutable_run_ranges() = capture->state.run_ranges();
    seen.set_last_run_ns(capture->state.last_run_ns());
  }
  return cursor;
}

absl::StatusOr<std::vector<StepRef>> Choose(const JobView& view, const pb::StepsRequest& request) {
  if (request.has_slowest()) return view.SelectTop(JobView::Order::kSlowest, request.slowest());
  ASSIGN_OR_RETURN(std::vector<StepRef> steps,
                   request.has_after() ? SelectAfter(view, request.after())
                   : request.has_latest()
                       ? view.SelectTop(JobView::Order::kLatest, request.latest())
                       : view.Select());
  std::ranges::sort(steps, {}, [](const StepRef& step) {
    // The rows of logs have no start, and come first.
    const bool logged = step.capture->state.capture().logged();
    return std::tuple(!logged, logged ? step.capture->attempt : 0,
                      logged ? step.number : step.window.start, step.capture->rank, step.capture,
                      step.run_index, step.position);
  });
  if (request.by_rank()) {
    std::ranges::stable_sort(steps, {}, [](const StepRef& step) {
      return std::pair(step.capture->attempt, step.capture->rank);
    });
  }
  return steps;
}

// Reads each run once, and keeps its chosen steps only until the last is taken.
class RunCache {
 public:
  RunCache(const JobView& view, std::span<const StepRef> steps) : view_(view) {
    for (const StepRef& step : steps) {
      Run& run = runs_[{step.capture, step.run_index}];
      run.first = std::min(run.first, step.position);
      run.last = std::max(run.last, step.position);
      ++run.steps_left;
    }
  }

  absl::Status Take(const StepRef& step, pb::Step& out) {
    const auto entry = runs_.find({step.capture, step.run_index});
    Run& run = entry->second;
    if (run.steps.empty()) {
      ASSIGN_OR_RETURN(run.steps,
                       view_.store().StepsOfRun(view_.job(), step.capture->state, step.run_start_ns,
                                                step.run_index, run.first, run.last));
    }
    out.Swap(&run.steps[step.position - run.first]);
    if (--run.steps_left == 0) runs_.erase(entry);
    return absl::OkStatus();
  }

 private:
  struct Run {
    uint32_t first = UINT32_MAX;
    uint32_t last = 0;
    size_t steps_left = 0;
    std::vector<pb::Step> steps;
  };

  const JobView& view_;
  absl::flat_hash_map<std::pair<const Roster::Entry*, uint32_t>, Run> runs_;
};

absl::Status AddCollectives(const JobView& view, const StepRef& step, pb::StepRow& row) {
  ASSIGN_OR_RETURN(const pb::StepRun run, view.RunOf(step));
  ASSIGN_OR_RETURN(pb::StepDetails details, OpenDetails(run));
  row.mutable_collectives()->Swap(
      details.mutable_steps(static_cast<int>(step.position))->mutable_collectives());
  return absl::OkStatus();
}

}  // namespace

pb::StepRow RowOf(const Roster::Entry& capture) {
  pb::StepRow row;
  row.set_attempt(capture.attempt);
  row.set_rank(capture.rank);
  row.set_host(capture.state.capture().host());
  row.set_clock(capture.state.capture().clock());
  row.set_simulated(capture.state.capture().simulated());
  return row;
}

absl::Status AnswerSteps(const Snapshot& store, const pb::StepsRequest& request,
                         Snapshot::Visitor<const pb::StepsResponse&> send) {
  ASSIGN_OR_RETURN(const JobView view, JobView::Open(store, request.job(), request.filter()));
  ASSIGN_OR_RETURN(const std::vector<StepRef> steps, Choose(view, request));
  RunCache runs(view, steps);
  pb::StepsResponse page;
  for (size_t at = 0; at < steps.size(); ++at) {
    const Roster::Entry& capture = *steps[at].capture;
    pb::StepRow& row = *page.add_rows() = RowOf(capture);
    pb::Step& step = *row.mutable_step();
    RETURN_IF_ERROR(runs.Take(steps[at], step));
    step.set_number(step.number() + capture.step_offset);
    view.DropOtherDevices(step);
    const bool with_timelines = at < request.timelines();
    if (with_timelines) {
      RETURN_IF_ERROR(AddTimelines(view, capture, row));
      RETURN_IF_ERROR(AddCollectives(view, steps[at], row));
    }
    if (with_timelines || page.rows_size() == kRowsPerPage || at + 1 == steps.size()) {
      RETURN_IF_ERROR(send(page));
      page.Clear();
    }
  }
  if (!request.follow()) return absl::OkStatus();
  *page.mutable_cursor() = CursorOf(view);
  return send(page);
}

}  // namespace steptrace
