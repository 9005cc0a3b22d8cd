// A consistent view of the store.
#pragma once

#include <cstdint>
#include <optional>
#include <shared_mutex>
#include <string>
#include <string_view>
#include <vector>

#include <atomic>
#include <mutex>
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "steptrace/v1/store.pb.h"
#include "storage/keys.h"
#include "storage/readers.h"
#include "trace/intervals.h"

namespace rocksdb {
class Snapshot;
}

namespace steptrace {

class Database;

// It must not outlive its store, and its thread must let it go before committing or taking another.
// Each scan goes in key order, and stops at the first failure that its visitor returns.
class Snapshot {
 public:
  template <typename... Arguments>
  using Visitor = absl::FunctionRef<absl::Status(Arguments...)>;

  struct RollupEntry {
    int64_t index;
    // Absent if it is stale, and must be worked out from its steps.
    std::optional<pb::Rollup> rollup;
  };

  Snapshot(const Snapshot&) = delete;
  Snapshot& operator=(const Snapshot&) = delete;
  ~Snapshot();

  absl::StatusOr<std::vector<pb::JobState>> Jobs() const;
  // In a cluster, these are pieces, and an agent may have several.
  absl::StatusOr<std::vector<pb::Heartbeat>> Heartbeats() const;
  // Absent unless the store is one of a cluster's.
  absl::StatusOr<std::optional<pb::Membership>> Membership() const;
  absl::StatusOr<std::vector<pb::Holding>> Holdings() const;
  // Empty if there is no such job.
  absl::StatusOr<std::vector<pb::CaptureState>> Captures(std::string_view job) const;
  absl::StatusOr<std::vector<RollupEntry>> Rollups(std::string_view job) const;
  absl::StatusOr<std::vector<pb::Findings>> Findings(std::string_view job,
                                                     uint64_t capture_id) const;

  // In the order of their runs.
  absl::StatusOr<std::vector<pb::Subtotal>> Subtotals(std::string_view job,
                                                      uint64_t capture_id) const;

  // These four fail with kNotFound if there is no such record.
  absl::StatusOr<pb::JobState> Job(std::string_view job) const;
  absl::StatusOr<pb::CaptureDetails> Details(std::string_view job, uint64_t capture_id) const;
  absl::StatusOr<std::string> Chunk(std::string_view job, uint64_t hash) const;
  absl::StatusOr<pb::StepRun> StepRun(std::string_view job, const pb::CaptureState& capture,
                                      int64_t start_ns, uint32_t index) const;
  // The run's steps from position `first` to `last`, without parsing the others.
  absl::StatusOr<std::vector<pb::Step>> StepsOfRun(std::string_view job,
                                                   const pb::CaptureState& capture,
                                                   int64_t start_ns, uint32_t index, uint32_t first,
                                                   uint32_t last) const;

  // These two visit at least the capture's records that touch `times`, its end included. A
  // block whose events have expired has no data.
  absl::Status ForEachStepRun(std::string_view job, const pb::CaptureState& capture, Interval times,
                              Visitor<pb::StepRun&> visit) const;
  absl::Status ForEachBlock(std::string_view job, const pb::CaptureState& capture, int32_t device,
                            Interval times, Visitor<const pb::Block&> visit) const;

  // The two halves of ForEachStepRun. The starts include both their ends.
  static Interval RunStarts(const pb::CaptureState& capture, Interval times);
  absl::Status ForEachRunStarting(std::string_view job, const pb::CaptureState& capture,
                                  Interval starts, Visitor<pb::StepRun&> visit) const;
  // Whether several threads may read the job at once.
  bool IsHere(std::string_view job) const {
    return reader_ == nullptr || !reader_->partitions || reader_->partitions->Has(job);
  }

  // Both ends are included.
  absl::Status ForEachJobStep(std::string_view job, int64_t first, int64_t last,
                              Visitor<int64_t, pb::JobStep&> visit) const;
  // With the id of each one's capture.
  absl::Status ForEachBlockOfJob(std::string_view job,
                                 Visitor<uint64_t, const pb::Block&> visit) const;

  absl::Status ForEachArrival(Tier tier, Interval arrivals, Visitor<pb::Arrival&> visit) const;
  // The job's notable times that touch `times`.
  absl::StatusOr<IntervalSet> NotableTimes(const pb::JobState& job, Interval times) const;
  // These two give keys and values of this store, whatever the reader's jobs and partitions. The
  // range must be of one kind.
  absl::Status ForEachEntry(Visitor<std::string_view, std::string_view> visit) const;
  absl::Status ForEachEntry(const KeyRange& keys,
                            Visitor<std::string_view, std::string_view> visit) const;

 private:
  friend class Store;

  Snapshot(std::shared_lock<std::shared_mutex> lock, const Database* database, Readers& readers,
           const Reader* reader);

  bool MaySee(std::string_view job) const {
    return reader_ == nullptr || reader_->jobs.Covers(job);
  }
  bool Sees(std::string_view job) const {
    return MaySee(job) && (IsHere(job) || reader_->elsewhere != nullptr);
  }
  // The partition of a job's key, if that must be read elsewhere.
  std::optional<uint32_t> Away(std::string_view key) const;
  absl::Status CheckWanted() const;
  absl::StatusOr<std::string> Get(const Key& key) const;
  // From `first`, up to and including the keys that start with `last`.
  absl::Status Scan(const Key& first, const Key& last,
                    Visitor<std::string_view, std::string_view> visit) const;
  template <typename Record>
  absl::StatusOr<Record> One(const Key& key) const;
  template <typename Record>
  absl::StatusOr<std::vector<Record>> All(const Key& prefix) const;
  template <typename Record, typename Visit>
  absl::Status ScanTimes(Key device, uint64_t capture_id, Interval starts, Visit visit) const;

  std::shared_lock<std::shared_mutex> lock_;
  // Null if the store could not be reopened.
  const Database* database_;
  Readers& readers_;
  // Null for the collector's own reads.
  const Reader* const reader_;
  uint64_t number_ = 0;
  mutable std::atomic<uint32_t> reads_ = 0;
  mutable std::mutex asking_;
  const rocksdb::Snapshot* snapshot_ = nullptr;
};

}  // namespace steptrace
