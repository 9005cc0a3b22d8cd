#include "collector/expiry.h"

#include "analysis/health.h"
#include "analysis/rollup.h"
#include "trace/erase_if.h"
#include "trace/status.h"

namespace steptrace {
namespace {

using Records = pb::Arrival::Records;

pb::Block RemainsOf(const Records& blocks, int at) {
  pb::Block block;
  block.set_index(blocks.indexes(at));
  if (blocks.devices(at) != kHost) block.set_gpu(blocks.devices(at));
  block.set_start_ns(blocks.starts_ns(at));
  block.set_end_ns(blocks.starts_ns(at) + blocks.lengths_ns(at));
  block.set_events(blocks.events(at));
  return block;
}

void CopyBlock(const Records& from, int at, Records& to) {
  to.add_capture_ids(from.capture_ids(at));
  to.add_starts_ns(from.starts_ns(at));
  to.add_indexes(from.indexes(at));
  to.add_devices(from.devices(at));
  to.add_lengths_ns(from.lengths_ns(at));
  to.add_events(from.events(at));
  to.add_bytes(from.bytes(at));
}

void DropFirstRuns(int count, Records& runs) {
  runs.mutable_capture_ids()->ExtractSubrange(0, count, nullptr);
  runs.mutable_starts_ns()->ExtractSubrange(0, count, nullptr);
  runs.mutable_indexes()->ExtractSubrange(0, count, nullptr);
}

void Shrink(uint64_t bytes, pb::CaptureState& state) {
  state.set_bytes(state.bytes() - std::min(state.bytes(), bytes));
}

}  // namespace

absl::StatusOr<pb::CaptureState*> Expiry::Change(uint64_t capture_id) {
  pb::CaptureState* const state = writer_.FindCapture(capture_id);
  if (state == nullptr)
    return Error(Code::kDataLoss, "capture {:016x} of {} is missing", capture_id, job_.name());
  changed_.insert(state);
  return state;
}

absl::Status Expiry::Add(Tier tier, pb::Arrival& arrival) {
  changes_.DeleteArrival(tier, arrival);
  if (writer_.empty() || arrival.job_first_arrival_ns() != job_.first_arrival_ns())
    return absl::OkStatus();
  return tier == Tier::kSteps ? ExpireSteps(arrival) : ExpireEvents(tier, arrival);
}

absl::Status Expiry::ExpireEvents(Tier tier, pb::Arrival& arrival) {
  Records& blocks = *arrival.mutable_blocks();
  IntervalSet notable;
  if (tier == Tier::kEvents && !blocks.indexes().empty()) {
    Interval extent;
    for (int at = 0; at < blocks.indexes_size(); ++at)
      extent.Extend({blocks.starts_ns(at), blocks.starts_ns(at) + blocks.lengths_ns(at)});
    ASSIGN_OR_RETURN(notable, store_.NotableTimes(job_, extent));
  }
  Records spared;
  for (int at = 0; at < blocks.indexes_size(); ++at) {
    if (blocks.bytes(at) == 0) continue;
    const pb::Block block = RemainsOf(blocks, at);
    if (notable.LengthIn({block.start_ns(), block.end_ns() + 1}) > 0) {
      CopyBlock(blocks, at, spared);
      continue;
    }
    if (expired_.bytes >= most_bytes_) {
      changes_.PutArrival(tier, arrival);
      return absl::OkStatus();
    }
    ASSIGN_OR_RETURN(pb::CaptureState* const state, Change(blocks.capture_ids(at)));
    changes_.PutBlock(job_.name(), *state, block);
    state->set_expired_events(state->expired_events() + block.events());
    Shrink(blocks.bytes(at), *state);
    expired_.events += block.events();
    expired_.bytes += blocks.bytes(at) + 100;
    blocks.set_bytes(at, 0);
  }
  if (tier == Tier::kEvents) changes_.PutArrival(Tier::kSteps, arrival);
  if (spared.indexes().empty()) return absl::OkStatus();
  arrival.clear_runs();
  blocks.Swap(&spared);
  changes_.PutArrival(Tier::kSparedEvents, arrival);
  return absl::OkStatus();
}

absl::Status Expiry::ExpireSteps(pb::Arrival& arrival) {
  Records& runs = *arrival.mutable_runs();
  for (int at = 0; at < runs.indexes_size(); ++at) {
    if (expired_.bytes >= most_bytes_) {
      DropFirstRuns(at, runs);
      changes_.PutArrival(Tier::kSteps, arrival);
      return absl::OkStatus();
    }
    ASSIGN_OR_RETURN(pb::CaptureState* const state, Change(runs.capture_ids(at)));
    ASSIGN_OR_RETURN(const pb::StepRun run,
                     store_.StepRun(job_.name(), *state, runs.starts_ns(at), runs.indexes(at)));
    changes_.DeleteStepRun(job_.name(), *state, run);
    runs_.emplace(state->id(), run.index());
    uint64_t steps = 0;
    for (const pb::Step& step : run.steps()) {
      numbers_.insert(step.number());
      if (IsWindow(step) == state->windowed()) steps += Covered(step.logged().covers());
    }
    state->set_expired_steps(state->expired_steps() + steps);
    job_.set_expired_steps(job_.expired_steps() + steps);
    Shrink(run.ByteSizeLong(), *state);
    expired_.steps += steps;
    expired_.bytes += run.GetCachedSize() + 50 * run.steps_size();
  }
  job_.set_expired_arrivals(job_.expired_arrivals() + 1);
  expired_.bytes += 2 * arrival.ByteSizeLong();
  for (const int64_t end_ns : arrival.notable_ends_ns())
    changes_.DeleteNotable(job_.name(), end_ns);
  for (int at = 0; at < arrival.blocks().indexes_size(); ++at) {
    ASSIGN_OR_RETURN(pb::CaptureState* const state, Change(arrival.blocks().capture_ids(at)));
    changes_.DeleteBlock(job_.name(), *state, RemainsOf(arrival.blocks(), at));
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> Expiry::Finish(int64_t now_ns) {
  if (writer_.empty()) return true;
  if (job_.expired_arrivals() >= job_.arrivals()) {
    ASSIGN_OR_RETURN(const std::vector<pb::Heartbeat> agents, store_.Heartbeats());
    // An arrival of nothing has it looked at again.
    if (std::ranges::contains(JudgeJobs(agents, now_ns), job_.name(), &pb::JobHealth::job))
      writer_.ListArrival(now_ns, changes_);
  }
  if (job_.expired_arrivals() >= job_.arrivals()) {
    for (const pb::CaptureState& state : writer_.Captures()) expired_.bytes += state.bytes();
    ++expired_.jobs;
    changes_.DeleteJob(job_.name());
    return true;
  }
  for (const int64_t number : numbers_) {
    RETURN_IF_ERROR(
        store_.ForEachJobStep(job_.name(), number, number, [&](int64_t, pb::JobStep& step) {
          EraseIf(*step.mutable_rows(), [this](const pb::JobStep::Row& row) {
            return runs_.contains({row.capture_id(), row.run_index()});
          });
          changes_.ReplaceRows(job_.name(), number, step);
          return absl::OkStatus();
        }));
    writer_.MarkStale(RollupOfStep(number), 0, changes_);
  }
  for (const pb::CaptureState* state : changed_) changes_.PutCapture(job_.name(), *state);
  changes_.PutJob(job_);
  return false;
}

}  // namespace steptrace
