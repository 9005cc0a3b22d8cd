#include "storage/changes.h"

namespace steptrace {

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
                       const pb::Block& block, int64_t arrival_ns) {
  Key key(KeyKind::kBlock, job, capture.capture(), DeviceOf(block));
  key.TimeAndId(block.start_ns(), capture.id(), block.index());
  Put(key, block.SerializeAsString());
  Put(Key(KeyKind::kArrival).Signed(arrival_ns).Text(key.bytes()), "");
}

void Changes::PutStepRun(std::string_view job, const pb::CaptureState& capture,
                         const pb::StepRun& run) {
  Put(Key(KeyKind::kStepRun, job, capture.capture(), kHost)
          .TimeAndId(run.start_ns(), capture.id(), run.index()),
      run.SerializeAsString());
}

void Changes::PutFindings(std::string_view job, uint64_t capture_id, const pb::Findings& findings) {
  Put(Key(KeyKind::kFindings, job).Unsigned(capture_id).Unsigned(findings.index(), 4),
      findings.SerializeAsString());
}

void Changes::AddRows(std::string_view job, int64_t step, const pb::JobStep& rows) {
  Put(Key(KeyKind::kJobStep, job).Signed(step), rows.SerializeAsString());
}

// A leading byte tells a roll-up of no rows from a stale one, which is empty.
void Changes::PutRollup(std::string_view job, int64_t rollup_index, const pb::Rollup& rollup) {
  Put(Key(KeyKind::kRollup, job).Signed(rollup_index), '\1' + rollup.SerializeAsString());
}

void Changes::MarkRollupStale(std::string_view job, int64_t rollup_index) {
  Put(Key(KeyKind::kRollup, job).Signed(rollup_index), "");
}

void Changes::PutHeartbeat(const pb::Heartbeat& heartbeat) {
  Put(Key(KeyKind::kHeartbeat).Text(heartbeat.agent()), heartbeat.SerializeAsString());
}

}  // namespace steptrace
