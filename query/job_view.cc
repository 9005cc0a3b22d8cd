#include "query/job_view.h"

#include <algorithm>
#include <tuple>

#include "analysis/rollup.h"
#include "trace/erase_if.h"
#include "trace/nearest.h"
#include "trace/status.h"
#include "trace/text.h"

namespace steptrace {
namespace {

absl::Status UnknownJob(const Snapshot& store, std::string_view job) {
  ASSIGN_OR_RETURN(const std::vector<pb::JobState> jobs, store.Jobs());
  std::vector<std::string> names(jobs.size());
  std::ranges::transform(jobs, names.begin(),
                         [](const pb::JobState& other) { return other.name(); });
  return Error(
      Code::kNotFound, "there is no job named \"{}\".{} {}", job, NearestInWords(job, names),
      names.empty() ? "There are no jobs yet: try `steptrace run -- CMD` or `steptrace import PATH`"
                    : "`steptrace jobs` lists them all");
}

template <typename List, typename Item>
bool Allows(const List& list, const Item& item) {
  return list.empty() || std::ranges::contains(list, item);
}

int64_t Bound(bool given, int64_t value, int64_t otherwise) {
  return given ? std::clamp(value, -kTimeLimit, kTimeLimit) : otherwise;
}

int64_t SortKey(JobView::Order order, Interval window) {
  return order == JobView::Order::kSlowest ? window.Length() : window.start;
}

void KeepTop(JobView::Order order, size_t count, std::vector<StepRef>& steps) {
  const auto end = steps.begin() + static_cast<ptrdiff_t>(std::min(count, steps.size()));
  std::ranges::partial_sort(steps, end, std::greater(), [order](const StepRef& step) {
    return std::tuple(SortKey(order, step.window), step.window.start, step.capture->rank,
                      step.position);
  });
  steps.erase(end, steps.end());
}

}  // namespace

absl::StatusOr<JobView> JobView::Open(const Snapshot& store, const std::string& job,
                                      const pb::Filter& filter) {
  RETURN_IF_ERROR(CheckJobName(job));
  ASSIGN_OR_RETURN(std::vector<pb::CaptureState> captures, store.Captures(job));
  if (captures.empty()) return UnknownJob(store, job);
  return JobView(store, job, filter, std::make_shared<Roster>(std::move(captures)));
}

JobView::JobView(const Snapshot& store, std::string job, pb::Filter filter,
                 std::shared_ptr<const Roster> roster)
    : store_(&store),
      job_(std::move(job)),
      filter_(std::move(filter)),
      roster_(std::move(roster)),
      times_{Bound(filter_.has_since_ns(), filter_.since_ns(), -kTimeLimit),
             Bound(filter_.has_until_ns(), filter_.until_ns(), kTimeLimit)},
      steps_{Bound(filter_.has_first_step(), filter_.first_step(), -kTimeLimit),
             Bound(filter_.has_last_step(), filter_.last_step(), kTimeLimit)} {
  for (const Roster::Entry& capture : roster_->entries()) {
    // A line of a log is filed under the last step that it covers.
    const auto reach = static_cast<int64_t>(Covered(capture.state.widest_cover()) - 1);
    const Interval stored = {
        std::max(capture.state.first_step(), steps_.start - capture.step_offset),
        std::min(capture.state.last_step(), steps_.end + reach - capture.step_offset)};
    passing_.push_back(stored.IsSet() && PassesCapture(capture));
    if (passing_.back()) stored_steps_.Extend(stored);
  }
  if (roster_->entries().empty() || !roster_->entries().front().state.capture().logged()) return;
  absl::flat_hash_map<uint32_t, std::vector<Interval>> traced;
  for (const Roster::Entry& capture : roster_->entries()) {
    const pb::CaptureState& state = capture.state;
    if (state.capture().logged() || !state.capture().numbered() || state.windowed() ||
        StoredSteps(state) == 0)
      continue;
    traced[capture.rank].push_back(
        {state.first_step() + static_cast<int64_t>(state.expired_steps()), state.last_step() + 1});
  }
  for (auto& [rank, ranges] : traced) traced_steps_[rank] = IntervalSet(std::move(ranges));
}

bool JobView::PassesCapture(const Roster::Entry& capture) const {
  const pb::CaptureState& state = capture.state;
  const auto wanted = [this](int32_t device) { return PassesDevice(device); };
  return StoredSteps(state) > 0 && Allows(filter_.ranks(), capture.rank) &&
         Allows(filter_.attempts(), capture.attempt) &&
         Allows(filter_.hosts(), state.capture().host()) &&
         (filter_.devices().empty() ||
          std::any_of(state.devices().begin(), state.devices().end(), wanted)) &&
         (!limits_time() ||
          (state.capture().clock() == pb::CLOCK_EPOCH && state.first_run_ns() <= times_.end &&
           times_.start - state.last_run_ns() <= state.run_reach_ns()));
}

bool JobView::Passes(const Roster::Entry& capture, int64_t stored_number, uint64_t covers,
                     Interval window) const {
  const int64_t number = stored_number + capture.step_offset;
  const Interval covered = {number + 1 - static_cast<int64_t>(Covered(covers)), number + 1};
  if (capture.state.capture().logged() && capture.state.capture().numbered()) {
    const auto traced = traced_steps_.find(capture.rank);
    if (traced != traced_steps_.end() && traced->second.LengthIn(covered) == covered.Length())
      return false;
  }
  return passing_[&capture - roster_->entries().data()] && steps_.start <= number &&
         covered.start <= steps_.end && window.end > times_.start && window.start < times_.end;
}

bool JobView::Passes(const Roster::Entry& capture, const pb::Step& step) const {
  return IsWindow(step) == capture.state.windowed() &&
         Passes(capture, step.number(), step.logged().covers(), {step.start_ns(), EndNs(step)});
}

bool JobView::PassesDevice(int32_t device) const {
  return filter_.devices().empty() || Allows(filter_.devices(), DeviceName(device));
}

void JobView::DropOtherDevices(pb::Step& step) const {
  if (filter_.devices().empty()) return;
  EraseIf(*step.mutable_devices(),
          [this](const pb::DeviceFigures& device) { return !PassesDevice(DeviceOf(device)); });
}

// The records of each job and step hold all ranks, so for a few ranks their own runs are less to
// read.
bool JobView::ScansRanks() const {
  if (!limits_steps()) return !filter_.ranks().empty() || !filter_.hosts().empty();
  if (!stored_steps_.IsSet()) return false;
  double own = 0;
  for (const Roster::Entry* capture : Captures())
    own += static_cast<double>(capture->state.steps());
  const auto ranks =
      static_cast<double>(
          std::ranges::max_element(roster_->entries(), {}, &Roster::Entry::rank)->rank) +
      1;
  return 4 * own < static_cast<double>(stored_steps_.Length() + 1) * ranks;
}

absl::Status JobView::ForEachRow(
    int64_t first, int64_t last,
    absl::FunctionRef<void(const Roster::Entry&, int64_t, const pb::JobStep::Row&)> visit) const {
  return store_->ForEachJobStep(job_, first, last, [&](int64_t number, pb::JobStep& step) {
    DropOldRevisions(step);
    for (const pb::JobStep::Row& row : step.rows()) {
      if (const Roster::Entry* capture = roster_->Find(row.capture_id()))
        visit(*capture, number, row);
    }
    return absl::OkStatus();
  });
}

absl::StatusOr<std::vector<Snapshot::RollupEntry>> JobView::RollupsInRange() const {
  ASSIGN_OR_RETURN(std::vector<Snapshot::RollupEntry> entries, store_->Rollups(job_));
  std::erase_if(entries, [this](const Snapshot::RollupEntry& entry) {
    const std::optional<pb::Rollup>& known = entry.rollup;
    return LastStepOfRollup(entry.index) < stored_steps_.start ||
           FirstStepOfRollup(entry.index) > stored_steps_.end ||
           (known && (known->first_start_ns() >= times_.end ||
                      known->last_start_ns() + known->longest_ns() <= times_.start));
  });
  return entries;
}

absl::Status JobView::ForEachPassingRow(
    Interval stored,
    absl::FunctionRef<void(const Roster::Entry&, int64_t, const pb::JobStep::Row&)> visit) const {
  if (!stored_steps_.IsSet()) return absl::OkStatus();
  return ForEachRow(std::max(stored.start, stored_steps_.start),
                    std::min(stored.end, stored_steps_.end),
                    [&](const Roster::Entry& capture, int64_t number, const pb::JobStep::Row& row) {
                      if (row.window() == capture.state.windowed() &&
                          Passes(capture, number, row.covers(), WindowOf(row)))
                        visit(capture, number + capture.step_offset, row);
                    });
}

absl::Status JobView::SelectFromRollup(int64_t index, std::vector<StepRef>& steps) const {
  return ForEachPassingRow(
      {FirstStepOfRollup(index), LastStepOfRollup(index)},
      [&](const Roster::Entry& capture, int64_t number, const pb::JobStep::Row& row) {
        steps.push_back(
            {&capture, row.run_start_ns(), row.run_index(), row.position(), WindowOf(row), number});
      });
}

void JobView::SelectFromRun(const Roster::Entry& capture, const pb::StepRun& run,
                            std::vector<StepRef>& steps) const {
  for (int position = 0; position < run.steps_size(); ++position) {
    const pb::Step& step = run.steps(position);
    if (!Passes(capture, step)) continue;
    steps.push_back({&capture,
                     run.start_ns(),
                     run.index(),
                     static_cast<uint32_t>(position),
                     {step.start_ns(), EndNs(step)},
                     step.number() + capture.step_offset});
  }
}

absl::StatusOr<std::vector<StepRef>> JobView::Select() const {
  std::vector<StepRef> steps;
  if (ScansRanks()) {
    RETURN_IF_ERROR(ScanRuns([&](const Roster::Entry& capture, const pb::StepRun& run) {
      SelectFromRun(capture, run, steps);
      return absl::OkStatus();
    }));
    return steps;
  }
  ASSIGN_OR_RETURN(const auto entries, RollupsInRange());
  for (const Snapshot::RollupEntry& entry : entries)
    RETURN_IF_ERROR(SelectFromRollup(entry.index, steps));
  return steps;
}

absl::StatusOr<std::vector<StepRef>> JobView::SelectTop(Order order, size_t count) const {
  std::vector<StepRef> steps;
  if (count == 0) return steps;
  if (ScansRanks()) {
    ASSIGN_OR_RETURN(steps, Select());
    KeepTop(order, count, steps);
    return steps;
  }
  // No step of a roll-up sorts above this, so the search can stop early.
  const auto ceiling = [order](const Snapshot::RollupEntry& entry) {
    if (!entry.rollup) return kTimeLimit;
    return order == Order::kSlowest ? entry.rollup->longest_ns() : entry.rollup->last_start_ns();
  };
  ASSIGN_OR_RETURN(auto entries, RollupsInRange());
  std::ranges::sort(entries, std::greater(), ceiling);
  size_t kept = 0;
  for (const Snapshot::RollupEntry& entry : entries) {
    if (kept == count && ceiling(entry) < SortKey(order, steps[kept - 1].window)) break;
    RETURN_IF_ERROR(SelectFromRollup(entry.index, steps));
    if (steps.size() < (kept == 0 ? count : 2 * count)) continue;
    KeepTop(order, count, steps);
    kept = count;
  }
  KeepTop(order, count, steps);
  return steps;
}

absl::Status JobView::ForEachRun(
    Snapshot::Visitor<const Roster::Entry&, pb::StepRun&> visit) const {
  if (!limits_steps()) return ScanRuns(visit);
  ASSIGN_OR_RETURN(std::vector<StepRef> steps, Select());
  const auto run_of = [](const StepRef& step) { return std::pair(step.capture, step.run_index); };
  std::ranges::sort(steps, {}, run_of);
  for (size_t at = 0; at < steps.size(); ++at) {
    if (at > 0 && run_of(steps[at]) == run_of(steps[at - 1])) continue;
    ASSIGN_OR_RETURN(pb::StepRun run, RunOf(steps[at]));
    RETURN_IF_ERROR(visit(*steps[at].capture, run));
  }
  return absl::OkStatus();
}

absl::Status JobView::ForEachStep(
    absl::FunctionRef<void(const Roster::Entry&, const pb::Step&)> visit) const {
  return ForEachRun([&](const Roster::Entry& capture, pb::StepRun& run) {
    for (pb::Step& step : *run.mutable_steps()) {
      if (!Passes(capture, step)) continue;
      step.set_number(step.number() + capture.step_offset);
      DropOtherDevices(step);
      visit(capture, step);
    }
    return absl::OkStatus();
  });
}

absl::StatusOr<pb::StepRun> JobView::RunOf(const StepRef& step) const {
  return store_->StepRun(job_, step.capture->state, step.run_start_ns, step.run_index);
}

absl::Status JobView::ForEachFinding(
    absl::FunctionRef<void(const Roster::Entry&, const pb::Finding&)> visit) const {
  for (const Roster::Entry& capture : roster_->entries()) {
    const pb::Capture& source = capture.state.capture();
    if (capture.state.finding_ranges().empty() || !Allows(filter_.hosts(), source.host()) ||
        !Allows(filter_.attempts(), capture.attempt))
      continue;
    ASSIGN_OR_RETURN(std::vector<pb::Findings> records, store_->Findings(job_, capture.state.id()));
    for (pb::Findings& record : records) {
      for (pb::Finding& finding : *record.mutable_findings()) {
        if (!finding.has_rank() &&
            ((!source.logged() && IsRank(capture.state)) || HasFirmRank(source)))
          finding.set_rank(capture.rank);
        if (finding.has_step())
          finding.set_step(std::clamp(finding.step(), -kTimeLimit, kTimeLimit) +
                           capture.step_offset);
        if (source.clock() != pb::CLOCK_EPOCH) finding.clear_time_ns();
        // What the job is set up with holds for all its steps.
        const bool of_set_up =
            finding.has_device() || finding.has_placed_op() || finding.has_plan();
        const bool in_steps =
            !limits_steps() ||
            (finding.has_step() && steps_.start <= finding.step() && finding.step() <= steps_.end);
        const bool in_time =
            !limits_time() || (finding.has_time_ns() && times_.Holds(finding.time_ns()));
        if ((of_set_up || (in_steps && in_time)) && PassesDevice(DeviceOf(finding)) &&
            Allows(filter_.ranks(), finding.has_rank() ? finding.rank() : capture.rank)) {
          visit(capture, finding);
        }
      }
    }
  }
  return absl::OkStatus();
}

std::vector<const Roster::Entry*> JobView::Captures() const {
  std::vector<const Roster::Entry*> captures;
  for (size_t at = 0; at < passing_.size(); ++at) {
    if (passing_[at]) captures.push_back(&roster_->entries()[at]);
  }
  return captures;
}

absl::StatusOr<pb::Rollup> JobView::Total() const {
  pb::Rollup total;
  ASSIGN_OR_RETURN(const auto entries, store_->Rollups(job_));
  for (const Snapshot::RollupEntry& entry : entries) {
    if (entry.rollup) {
      Fold(*entry.rollup, total);
      continue;
    }
    RETURN_IF_ERROR(ForEachRow(
        FirstStepOfRollup(entry.index), LastStepOfRollup(entry.index),
        [&](const Roster::Entry&, int64_t, const pb::JobStep::Row& row) { Fold(row, total); }));
  }
  return total;
}

bool JobView::IsSimulated() const {
  return std::ranges::any_of(Captures(), [](const Roster::Entry* capture) {
    return capture->state.capture().simulated();
  });
}

Dictionary JobView::MakeDictionary() const {
  return Dictionary([this](uint64_t hash) { return store_->Chunk(job_, hash); });
}

}  // namespace steptrace
