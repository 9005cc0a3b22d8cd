// What is worked out on reading, from the order of a job's captures: the ranks of processes that
// have none, attempts, and the numbers of steps that have none.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "steptrace/v1/store.pb.h"
#include "trace/vocabulary.h"

namespace steptrace {

// Whether a capture keeps the rank that it came with, whatever else its job holds.
inline bool HasFirmRank(const pb::Capture& capture) {
  return capture.rank_source() == pb::RANK_SOURCE_FLAG ||
         capture.rank_source() == pb::RANK_SOURCE_TRACE;
}

// A log with no steps is no rank's, and nor is a launcher's own failure.
inline bool IsRank(const pb::CaptureState& state) {
  const pb::Capture& capture = state.capture();
  return state.steps() > 0 || !(capture.logged() || (capture.live() && !HasFirmRank(capture)));
}

// Those that have not expired. A line of a log counts as the steps that it covers.
inline uint64_t StoredSteps(const pb::CaptureState& state) {
  const uint64_t steps = std::max(state.steps(), state.covered_steps());
  return steps - std::min(steps, state.expired_steps());
}

// Whether every record that it has, or has had so far, has arrived.
bool IsComplete(const pb::CaptureState& state);

// Whether the first capture is a richer source of the profile that the second is a part of.
bool Replaces(const pb::CaptureState& richer, const pb::CaptureState& poorer);

// The order in which captures arrived matters only where they have neither times nor step numbers.
class Roster {
 public:
  struct Entry {
    pb::CaptureState state;
    uint32_t rank = 0;
    uint32_t attempt = 1;
    // Added to the stored number of each of its steps.
    int64_t step_offset = 0;
  };

  // Leaves out the captures that were replaced.
  explicit Roster(std::vector<pb::CaptureState> captures);

  // In time order.
  std::span<const Entry> entries() const { return entries_; }
  const Entry* Find(uint64_t capture_id) const;

 private:
  std::vector<Entry> entries_;
  absl::flat_hash_map<uint64_t, size_t> by_id_;
};

}  // namespace steptrace
