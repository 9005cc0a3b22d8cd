// The part of JobView that reads and parses runs of steps on several cores.
#include "query/job_view.h"
#include "trace/parallel.h"
#include "trace/status.h"

namespace steptrace {
namespace {

// What a thread reads between two of its turns, and what starting on a capture costs in those
// terms.
constexpr uint64_t kStepsAtOnce = 512;
constexpr uint64_t kStepsForASeek = 8;
constexpr size_t kMostThreads = 8;
// Tasks are cut by time, so one can turn out to hold far more. Past this it is not read ahead.
constexpr size_t kMostHeldBytes = size_t{16} << 20;

// Stretches of captures, by the starts of their runs.
using Task = std::vector<std::pair<const Roster::Entry*, Interval>>;

std::vector<Task> Divide(const JobView& view) {
  std::vector<Task> tasks;
  uint64_t steps_in_task = kStepsAtOnce;
  for (const Roster::Entry* capture : view.Captures()) {
    const pb::CaptureState& state = capture->state;
    const Interval starts = Snapshot::RunStarts(state, view.times());
    if (!starts.IsSet()) continue;
    const uint64_t parts = std::min<uint64_t>(state.steps() / kStepsAtOnce + 1, 1U << 20);
    const int64_t length =
        (state.last_run_ns() - state.first_run_ns()) / static_cast<int64_t>(parts);
    for (int64_t from = starts.start;; from += length + 1) {
      if (steps_in_task >= kStepsAtOnce) {
        tasks.emplace_back();
        steps_in_task = 0;
      }
      steps_in_task += state.steps() / parts + kStepsForASeek;
      tasks.back().push_back({capture, {from, from + std::min(length, starts.end - from)}});
      if (starts.end - from <= length) break;
    }
  }
  return tasks;
}

}  // namespace

size_t JobView::threads() const {
  static const size_t most =
      std::clamp<size_t>(std::thread::hardware_concurrency(), 1, kMostThreads);
  if (!store_->IsHere(job_)) return 1;
  uint64_t steps = 0;
  for (const Roster::Entry* capture : Captures()) steps += capture->state.steps() + kStepsForASeek;
  return std::clamp<size_t>(steps / (4 * kStepsAtOnce), 1, most);
}

absl::Status JobView::ScanRuns(Snapshot::Visitor<const Roster::Entry&, pb::StepRun&> visit) const {
  const auto scan = [this](const Task& task,
                           Snapshot::Visitor<const Roster::Entry&, pb::StepRun&> take) {
    for (const auto& stretch : task) {
      RETURN_IF_ERROR(
          store_->ForEachRunStarting(job_, stretch.first->state, stretch.second,
                                     [&](pb::StepRun& run) { return take(*stretch.first, run); }));
    }
    return absl::OkStatus();
  };
  struct Ahead {
    // Clearing it keeps its memory for the next.
    google::protobuf::RepeatedPtrField<pb::StepRun> runs;
    std::vector<const Roster::Entry*> captures;
    const Task* unread = nullptr;
  };
  const std::vector<Task> tasks = Divide(*this);
  const size_t count = threads();
  return InOrder<Ahead>(
      tasks.size(), count,
      [&](size_t task, Ahead& ahead) {
        ahead.unread = &tasks[task];
        if (count == 1) return absl::OkStatus();
        ahead.runs.Clear();
        ahead.captures.clear();
        size_t bytes = 0;
        absl::Status status =
            scan(tasks[task], [&](const Roster::Entry& capture, pb::StepRun& run) {
              bytes += run.details().size() + size_t{1024} * (run.steps_size() + 1);
              ahead.captures.push_back(&capture);
              ahead.runs.Add()->Swap(&run);
              return bytes < kMostHeldBytes ? absl::OkStatus() : absl::OutOfRangeError("");
            });
        if (status.ok()) ahead.unread = nullptr;
        return absl::IsOutOfRange(status) ? absl::OkStatus() : status;
      },
      [&](Ahead& ahead) {
        if (ahead.unread != nullptr) return scan(*ahead.unread, visit);
        for (int at = 0; at < ahead.runs.size(); ++at)
          RETURN_IF_ERROR(visit(*ahead.captures[at], ahead.runs[at]));
        return absl::OkStatus();
      });
}

}  // namespace steptrace
