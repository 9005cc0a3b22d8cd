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
  // With any subtotal apart from it. Returns the size of the run alone.
  size_t PutStepRun(std::string_view job, const pb::CaptureState& capture, const pb::StepRun& run);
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
  void PutMembership(const pb::Membership& membership);
  void PutHolding(const pb::Holding& holding);
  // For a key and a value from a backup or another store.
  void PutRaw(std::string key, std::string value);

  void DeleteBlock(std::string_view job, const pb::CaptureState& capture, const pb::Block& block);
  void DeleteStepRun(std::string_view job, const pb::CaptureState& capture, const pb::StepRun& run);
  void DeleteHeartbeat(const pb::Heartbeat& heartbeat);
  void DeleteArrival(Tier tier, const pb::Arrival& arrival);
  void DeleteNotable(std::string_view job, int64_t end_ns);
  void DeleteHolding(uint32_t partition);
  void DeleteRaw(std::string key);
  // These two take effect after all the other changes. Arrivals and heartbeats stay.
  void DeleteJob(std::string_view job);
  void DeletePartition(uint32_t partition, uint32_t count);

  bool empty() const { return entries_.empty() && deleted_ranges_.empty(); }

 private:
  friend class Database;

  enum class Action : uint8_t { kPut, kAdd, kDelete };
  struct Entry {
    std::string key;
    std::string value;
    Action action;
  };

  void Put(const Key& key, std::string value) { PutRaw(key.bytes(), std::move(value)); }
  void Delete(const Key& key) { DeleteRaw(key.bytes()); }

  std::vector<Entry> entries_;
  std::vector<KeyRange> deleted_ranges_;
};

}  // namespace steptrace
