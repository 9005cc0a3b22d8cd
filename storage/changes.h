// Records to be stored together or not at all.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "steptrace/v1/store.pb.h"
#include "storage/keys.h"
#include "trace/intervals.h"

namespace steptrace {

class Changes {
 public:
  void PutJob(const pb::JobState& job);
  void PutCapture(std::string_view job, const pb::CaptureState& capture);
  void PutDetails(std::string_view job, uint64_t capture_id, const pb::CaptureDetails& details);
  void PutChunk(std::string_view job, const pb::Chunk& chunk);
  void PutBlock(std::string_view job, const pb::CaptureState& capture, const pb::Block& block);
  void PutStepRun(std::string_view job, const pb::CaptureState& capture, const pb::StepRun& run);
  void PutFindings(std::string_view job, uint64_t capture_id, const pb::Findings& findings);
  // Adds to the rows that the step has already.
  void AddRows(std::string_view job, int64_t step, const pb::JobStep& rows);
  // With no rows, this and the next delete the record.
  void ReplaceRows(std::string_view job, int64_t step, const pb::JobStep& rows);
  void PutRollup(std::string_view job, int64_t rollup_index, const pb::Rollup& rollup);
  void MarkRollupStale(std::string_view job, int64_t rollup_index);
  void PutHeartbeat(const pb::Heartbeat& heartbeat);
  void PutArrival(Tier tier, const pb::Arrival& arrival);
  // Times whose events are the last to go: those of an incident or a slow step.
  void PutNotable(std::string_view job, Interval times);
  // For a key and a value from a backup.
  void PutRaw(std::string key, std::string value);

  void DeleteBlock(std::string_view job, const pb::CaptureState& capture, const pb::Block& block);
  void DeleteStepRun(std::string_view job, const pb::CaptureState& capture, const pb::StepRun& run);
  void DeleteHeartbeat(const pb::Heartbeat& heartbeat);
  void DeleteArrival(Tier tier, const pb::Arrival& arrival);
  void DeleteNotable(std::string_view job, int64_t end_ns);
  // It takes effect after all the other changes. The job's arrivals stay listed.
  void DeleteJob(std::string job) { deleted_jobs_.push_back(std::move(job)); }

  bool empty() const { return entries_.empty() && deleted_jobs_.empty(); }

 private:
  friend class Database;

  enum class Action : uint8_t { kPut, kAdd, kDelete };
  struct Entry {
    std::string key;
    std::string value;
    Action action;
  };

  void Put(const Key& key, std::string value) { PutRaw(key.bytes(), std::move(value)); }
  void Delete(const Key& key) { entries_.push_back({key.bytes(), "", Action::kDelete}); }

  std::vector<Entry> entries_;
  std::vector<std::string> deleted_jobs_;
};

}  // namespace steptrace
