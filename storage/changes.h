// Records to be stored together or not at all.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "steptrace/v1/store.pb.h"
#include "storage/keys.h"

namespace steptrace {

class Changes {
 public:
  void PutJob(const pb::JobState& job);
  void PutCapture(std::string_view job, const pb::CaptureState& capture);
  void PutDetails(std::string_view job, uint64_t capture_id, const pb::CaptureDetails& details);
  void PutChunk(std::string_view job, const pb::Chunk& chunk);
  // Also lists the block by its arrival.
  void PutBlock(std::string_view job, const pb::CaptureState& capture, const pb::Block& block,
                int64_t arrival_ns);
  void PutStepRun(std::string_view job, const pb::CaptureState& capture, const pb::StepRun& run);
  void PutFindings(std::string_view job, uint64_t capture_id, const pb::Findings& findings);
  // Adds to the rows that the step has already.
  void AddRows(std::string_view job, int64_t step, const pb::JobStep& rows);
  void PutRollup(std::string_view job, int64_t rollup_index, const pb::Rollup& rollup);
  void MarkRollupStale(std::string_view job, int64_t rollup_index);
  void PutHeartbeat(const pb::Heartbeat& heartbeat);

  bool empty() const { return entries_.empty(); }

 private:
  friend class Store;

  struct Entry {
    std::string key;
    std::string value;
  };

  void Put(const Key& key, std::string value) {
    entries_.push_back({key.bytes(), std::move(value)});
  }

  std::vector<Entry> entries_;
};

}  // namespace steptrace
