// Turns a stall into an incident while it is still happening.
#pragma once

#include <set>
#include <span>

#include "steptrace/v1/ingest.pb.h"
#include "trace/vocabulary.h"

namespace steptrace {

// The incidents are records like any other, with ids that come from the heartbeats. So a stall has
// one, however often it is seen.
class StallWatch {
 public:
  // A batch for each stall that was not in the last call's heartbeats.
  pb::UploadRequest Look(std::span<const pb::Heartbeat> agents, int64_t now_ns);
  // The batch could not be stored, so it is to be given again.
  void Retry(const pb::Batch& batch) {
    seen_.erase({batch.capture_id(), batch.findings(0).index()});
  }

 private:
  std::set<std::pair<uint64_t, uint32_t>> seen_;
};

}  // namespace steptrace
