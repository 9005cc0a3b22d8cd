// One job as a filter sees it. Every query finds its steps through this.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "analysis/roster.h"
#include "steptrace/v1/query.pb.h"
#include "storage/snapshot.h"
#include "trace/dictionary.h"
#include "trace/intervals.h"

namespace steptrace {

// Where a step's summary is.
struct StepRef {
  const Roster::Entry* capture;
  int64_t run_start_ns;
  uint32_t run_index;
  uint32_t position;
  Interval window;
  // As readers see it.
  int64_t number;
};

// The snapshot must outlive it.
class JobView {
 public:
  enum class Order { kSlowest, kLatest };

  // Fails with kNotFound, naming the nearest jobs, if there is no such job.
  static absl::StatusOr<JobView> Open(const Snapshot& store, const std::string& job,
                                      const pb::Filter& filter);

  JobView With(pb::Filter filter) const { return {*store_, job_, std::move(filter), roster_}; }
  // The same, less what belongs to no step.
  JobView OfStepsAlone() const {
    JobView view = *this;
    view.steps_alone_ = true;
    return view;
  }

  // The steps that pass, in no order.
  absl::StatusOr<std::vector<StepRef>> Select() const;
  // Adds those of one run.
  void SelectFromRun(const Roster::Entry& capture, const pb::StepRun& run,
                     std::vector<StepRef>& steps) const;
  // The first `count` of those, in that order.
  absl::StatusOr<std::vector<StepRef>> SelectTop(Order order, size_t count) const;

  // Visits the rows that pass among those with these stored numbers, both ends included. It gives
  // each one's number as readers see it.
  absl::Status ForEachPassingRow(
      Interval stored,
      absl::FunctionRef<void(const Roster::Entry&, int64_t, const pb::JobStep::Row&)> visit) const;

  // Visits once each run that may hold a step that passes: in order and one at a time, but perhaps
  // on other threads.
  absl::Status ForEachRun(Snapshot::Visitor<const Roster::Entry&, pb::StepRun&> visit) const;
  // Visits each step that passes, with its number as readers see it and only the devices that pass.
  absl::Status ForEachStep(
      absl::FunctionRef<void(const Roster::Entry&, const pb::Step&)> visit) const;
  absl::StatusOr<pb::StepRun> RunOf(const StepRef& step) const;

  // Visits the findings that pass, with their rank and step as readers number them.
  absl::Status ForEachFinding(
      absl::FunctionRef<void(const Roster::Entry&, const pb::Finding&)> visit) const;

  // The captures that may have a step that passes.
  std::vector<const Roster::Entry*> Captures() const;
  // Whether any of those is made up.
  bool IsSimulated() const;

  // The whole job, whatever the filter, folded from its roll-ups.
  absl::StatusOr<pb::Rollup> Total() const;

  // A line of a log does not pass if traces of its rank have all the steps that it covers. Nor
  // does a time window of a process that has gone on to mark steps.
  bool Passes(const Roster::Entry& capture, const pb::Step& step) const;
  bool PassesDevice(int32_t device) const;
  void DropOtherDevices(pb::Step& step) const;
  bool filtered() const { return filter_.ByteSizeLong() > 0; }
  bool limits_steps() const { return filter_.has_first_step() || filter_.has_last_step(); }
  bool limits_time() const { return filter_.has_since_ns() || filter_.has_until_ns(); }

  // Whether a step of the capture with one of these stored numbers, both ends included, may pass.
  bool MayPass(const Roster::Entry& capture, Interval stored) const {
    return stored.end + capture.step_offset >= steps_.start &&
           stored.start + capture.step_offset <= steps_.end;
  }
  bool limits_steps_to(int64_t count) const {
    return limits_steps() && (!stored_steps_.IsSet() || stored_steps_.Length() < count);
  }
  Interval times() const { return times_; }
  // How many are worth starting, to read the runs that may pass.
  size_t threads() const;

  // Whether what belongs to no step is left out.
  bool only_steps() const { return steps_alone_ || limits_steps() || limits_time(); }

  const Snapshot& store() const { return *store_; }
  const std::string& job() const { return job_; }
  const Roster& roster() const { return *roster_; }
  const pb::Filter& filter() const { return filter_; }
  Dictionary MakeDictionary() const;

 private:
  JobView(const Snapshot& store, std::string job, pb::Filter filter,
          std::shared_ptr<const Roster> roster);

  bool PassesCapture(const Roster::Entry& capture) const;
  bool Passes(const Roster::Entry& capture, int64_t stored_number, uint64_t covers,
              Interval window) const;
  bool ScansRanks() const;
  absl::Status ScanRuns(Snapshot::Visitor<const Roster::Entry&, pb::StepRun&> visit) const;
  absl::StatusOr<std::vector<Snapshot::RollupEntry>> RollupsInRange() const;
  absl::Status SelectFromRollup(int64_t index, std::vector<StepRef>& steps) const;
  absl::Status ForEachRow(
      int64_t first, int64_t last,
      absl::FunctionRef<void(const Roster::Entry&, int64_t, const pb::JobStep::Row&)> visit) const;

  const Snapshot* store_;
  std::string job_;
  pb::Filter filter_;
  std::shared_ptr<const Roster> roster_;
  bool steps_alone_ = false;
  // Parallel to the roster.
  std::vector<bool> passing_;
  // These hold both their ends. The last is the stored numbers of the steps that may pass.
  Interval times_;
  Interval steps_;
  Interval stored_steps_;
  // By rank, and only if the job has logs.
  absl::flat_hash_map<uint32_t, IntervalSet> traced_steps_;
};

}  // namespace steptrace
