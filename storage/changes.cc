#include "storage/changes.h"

namespace steptrace {
namespace {

Key KeyOf(std::string_view job, const pb::CaptureState& capture, const pb::Block& block) {
  Key key(KeyKind::kBlock, job, capture.capture(), DeviceOf(block));
  key.TimeAndId(block.start_ns(), capture.id(), block.index());
  return key;
}

Key SubtotalKey(std::string_view job, const pb::CaptureState& capture, const pb::StepRun& run) {
  Key key(KeyKind::kSubtotal, job);
  key.Unsigned(capture.id()).Unsigned(run.index(), 4);
  return key;
}

}  // namespace

void Changes::PutJob(const pb::JobState& job) {
  Put(Key(KeyKind::kJob, job.name()), job.SerializeAsString());
}

void Changes::PutCapture(std::string_view job, const pb::CaptureState& capture) {
  Put(Key(KeyKind::kCapture, job).Unsigned(capture.id()), capture.SerializeAsString());
}

void Changes::PutDetails(std::string_view job, uint64_t capture_id,
                         const pb::CaptureDetails& details) {
  Put(Key(KeyKind::kDetails, job).Unsigned(capture_id), details.SerializeAsString());
}

void Changes::PutChunk(std::string_view job, const pb::Chunk& chunk) {
  Put(Key(KeyKind::kChunk, job).Unsigned(chunk.hash()), chunk.data());
}

void Changes::PutBlock(std::string_view job, const pb::CaptureState& capture,
                       const pb::Block& block) {
  Put(KeyOf(job, capture, block), block.SerializeAsString());
}

size_t Changes::PutStepRun(std::string_view job, const pb::CaptureState& capture,
                           const pb::StepRun& run) {
  if (!run.has_subtotal()) {
    Put(KeyOfRun(job, capture, run.start_ns(), run.index()), run.SerializeAsString());
    return entries_.back().value.size();
  }
  Put(SubtotalKey(job, capture, run), run.subtotal().SerializeAsString());
  pb::StepRun plain = run;
  plain.clear_subtotal();
  plain.set_subtotalled(true);
  return PutStepRun(job, capture, plain);
}

void Changes::PutFindings(std::string_view job, uint64_t capture_id, const pb::Findings& findings) {
  Put(Key(KeyKind::kFindings, job).Unsigned(capture_id).Unsigned(findings.index(), 4),
      findings.SerializeAsString());
}

void Changes::AddRows(std::string_view job, int64_t step, const pb::JobStep& rows) {
  entries_.push_back(
      {Key(KeyKind::kJobStep, job).Signed(step).bytes(), rows.SerializeAsString(), Action::kAdd});
}

void Changes::ReplaceRows(std::string_view job, int64_t step, const pb::JobStep& rows) {
  const Key key = Key(KeyKind::kJobStep, job).Signed(step);
  rows.rows().empty() ? Delete(key) : Put(key, rows.SerializeAsString());
}

// A leading byte tells a roll-up from a stale one, which is empty.
void Changes::PutRollup(std::string_view job, int64_t rollup_index, const pb::Rollup& rollup) {
  const Key key = Key(KeyKind::kRollup, job).Signed(rollup_index);
  rollup.rows() == 0 ? Delete(key) : Put(key, '\1' + rollup.SerializeAsString());
}

void Changes::MarkRollupStale(std::string_view job, int64_t rollup_index) {
  Put(Key(KeyKind::kRollup, job).Signed(rollup_index), "");
}

void Changes::PutHeartbeat(const pb::Heartbeat& heartbeat) {
  Put(Key(heartbeat), heartbeat.SerializeAsString());
}

void Changes::PutArrival(Tier tier, const pb::Arrival& arrival) {
  Put(Key(tier, arrival), arrival.SerializeAsString());
}

void Changes::PutNotable(std::string_view job, Interval times) {
  Put(Key(KeyKind::kNotable, job).Signed(times.end),
      Key(KeyKind::kNotable).Signed(times.start).bytes().substr(1));
}

void Changes::PutMembership(const pb::Membership& membership) {
  Put(Key(KeyKind::kMembership), membership.SerializeAsString());
}

void Changes::PutHolding(const pb::Holding& holding) {
  Put(Key(KeyKind::kHolding).Unsigned(holding.partition()), holding.SerializeAsString());
}

void Changes::PutRaw(std::string key, std::string value) {
  entries_.push_back({std::move(key), std::move(value), Action::kPut});
}

void Changes::DeleteBlock(std::string_view job, const pb::CaptureState& capture,
                          const pb::Block& block) {
  Delete(KeyOf(job, capture, block));
}

void Changes::DeleteStepRun(std::string_view job, const pb::CaptureState& capture,
                            const pb::StepRun& run) {
  Delete(KeyOfRun(job, capture, run.start_ns(), run.index()));
  if (run.subtotalled()) Delete(SubtotalKey(job, capture, run));
}

void Changes::DeleteHeartbeat(const pb::Heartbeat& heartbeat) { Delete(Key(heartbeat)); }

void Changes::DeleteArrival(Tier tier, const pb::Arrival& arrival) { Delete(Key(tier, arrival)); }

void Changes::DeleteNotable(std::string_view job, int64_t end_ns) {
  Delete(Key(KeyKind::kNotable, job).Signed(end_ns));
}

void Changes::DeleteHolding(uint32_t partition) {
  Delete(Key(KeyKind::kHolding).Unsigned(partition));
}

void Changes::DeleteRaw(std::string key) {
  entries_.push_back({std::move(key), "", Action::kDelete});
}

void Changes::DeleteJob(std::string_view job) {
  for (const KeyKind kind : kJobKinds) {
    const Key key(kind, job);
    deleted_ranges_.push_back({key.bytes(), key.End()});
  }
}

void Changes::DeletePartition(uint32_t partition, uint32_t count) {
  for (const KeyKind kind : kJobKinds)
    deleted_ranges_.push_back(RangeOfPartition(kind, partition, count));
}

}  // namespace steptrace
