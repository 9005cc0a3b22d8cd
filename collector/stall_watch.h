// Turns a stall into an incident while it is still happening.
#pragma once

#include <set>
#include <span>
#include <thread>

#include "collector/intake.h"
#include "storage/store.h"

namespace steptrace {

// The incidents are records like any other, with ids that come from the heartbeats. So a stall has
// one, however often and by however many replicas it is seen.
class StallWatch {
 public:
  // Both must outlive it.
  StallWatch(const Store& store, Intake& intake);

 private:
  // A batch for each stall that was not in the last call's heartbeats.
  pb::UploadRequest Look(std::span<const pb::Heartbeat> agents, int64_t now_ns);
  void Record(const pb::UploadRequest& request, const std::stop_token& stop);

  Intake& intake_;
  std::set<std::pair<uint64_t, uint32_t>> seen_;
  std::jthread thread_;
};

}  // namespace steptrace
