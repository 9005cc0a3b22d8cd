// Decides what the expiry of some of a job's arrivals changes in the store.
#pragma once

#include "absl/container/flat_hash_set.h"
#include "collector/job_writer.h"

namespace steptrace {

struct Expired {
  // About what they took on disk.
  uint64_t bytes = 0;
  uint64_t events = 0;
  uint64_t steps = 0;
  uint64_t jobs = 0;

  void Add(const Expired& more) {
    bytes += more.bytes;
    events += more.events;
    steps += more.steps;
    jobs += more.jobs;
  }
};

// An expired block leaves its times and its count behind, so that a query can say what is missing.
// Those go with the steps. The rest of a job goes with its last arrival. If the commit fails, drop
// the writer.
class Expiry {
 public:
  Expiry(JobWriter& writer, const Snapshot& store, Changes& changes, Expired& expired,
         uint64_t most_bytes)
      : writer_(writer),
        job_(writer.state()),
        store_(store),
        changes_(changes),
        expired_(expired),
        most_bytes_(most_bytes) {}

  // Deletes what the tier holds of the arrival, and lists what is left in the next tiers. Once
  // `most_bytes` have expired, the rest stays in this tier. An arrival's tiers must come in order.
  absl::Status Add(Tier tier, pb::Arrival& arrival);

  // Returns whether the job is gone. One that is still running stays, since it needs its
  // dictionary.
  absl::StatusOr<bool> Finish(int64_t now_ns);

 private:
  absl::Status ExpireEvents(Tier tier, pb::Arrival& arrival);
  absl::Status ExpireSteps(pb::Arrival& arrival);
  absl::StatusOr<pb::CaptureState*> Change(uint64_t capture_id);

  JobWriter& writer_;
  pb::JobState& job_;
  const Snapshot& store_;
  Changes& changes_;
  Expired& expired_;
  const uint64_t most_bytes_;
  absl::flat_hash_set<pb::CaptureState*> changed_;
  // By capture and index, and the numbers of their steps.
  absl::flat_hash_set<std::pair<uint64_t, uint32_t>> runs_;
  absl::flat_hash_set<int64_t> numbers_;
};

}  // namespace steptrace
