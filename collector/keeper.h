// Retention: the thread that decides what is too old or too much, and gets its space back.
#pragma once

#include <chrono>
#include <optional>
#include <thread>

#include "collector/committer.h"

namespace steptrace {

// With none of these, and no cap on the store's size, nothing is ever deleted.
struct Retention {
  std::optional<int64_t> events_ns;
  std::optional<int64_t> steps_ns;
};

// The time by which data ages. It follows the wall clock, but catches up with a forward jump only
// slowly, so that a clock which is briefly wrong deletes nothing.
class AgeingClock {
 public:
  int64_t Read(int64_t wall_ns, std::chrono::steady_clock::time_point now);

 private:
  std::optional<int64_t> ns_;
  std::chrono::steady_clock::time_point read_;
};

// The store and the committer must outlive it.
class Keeper {
 public:
  Keeper(Store& store, Committer& committer, Retention retention);

 private:
  void Work(const std::stop_token& stop);
  absl::Status ExpireOld(int64_t now_ns, const std::stop_token& stop);
  absl::Status MakeRoom(uint64_t cap_bytes, const std::stop_token& stop);
  void AllowWrites(uint64_t cap_bytes);
  // Stops early once `most_bytes` have been deleted since the last Reclaim.
  absl::Status Expire(Tier tier, int64_t before_ns, uint64_t most_bytes,
                      const std::stop_token& stop);
  void AwaitReaders(const std::stop_token& stop);
  absl::Status Reclaim(const std::stop_token& stop);

  Store& store_;
  Committer& committer_;
  const Retention retention_;
  // Since the last Reclaim.
  Expired expired_;
  // The last process may have deleted more than it reclaimed.
  bool reclaimed_once_ = false;
  // When the store has written this much, it may be nearly at its cap.
  uint64_t next_look_bytes_ = 0;
  std::jthread thread_;
};

}  // namespace steptrace
