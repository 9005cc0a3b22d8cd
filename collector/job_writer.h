// Decides what one job's batches change in the store.
#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/container/node_hash_map.h"
#include "absl/status/statusor.h"
#include "collector/batch_check.h"
#include "steptrace/v1/ingest.pb.h"
#include "storage/changes.h"
#include "storage/snapshot.h"
#include "trace/flaws.h"

namespace steptrace {

pb::Receipt MakeReceipt(pb::Receipt::Outcome outcome, std::string message = "");

// One of any other kind counts as the first.
inline constexpr auto kIncidentKinds = std::to_array<std::string_view>(
    {"error", "out_of_memory", "collective_timeout", "stall", "exit", "xid"});
using IncidentCounts = std::array<uint64_t, kIncidentKinds.size()>;

// What some batches added to a job. It points into those batches, and into the job's writer.
struct JobNews {
  struct Run {
    const pb::CaptureState* capture;
    const pb::StepRun* run;
  };
  std::vector<Run> runs;
  // The new parts of runs from logs, which `runs` points to.
  std::list<pb::StepRun> trimmed_runs;
  // Those that are new, or newly have a rank.
  std::vector<const pb::CaptureState*> captures;
  // A run was revised or a capture replaced, so figures from before no longer hold.
  bool rewrote_history = false;
  FlawCounts flaws;
  IncidentCounts incidents = {};
  uint64_t events = 0;
  uint64_t bytes = 0;
};

// Holds the job's captures in memory, as they will be once its changes are committed. If a commit
// fails, drop the writer. What it decides depends only on the batch and the store. Not thread-safe.
class JobWriter {
 public:
  static absl::StatusOr<std::unique_ptr<JobWriter>> Load(const Snapshot& store, std::string job,
                                                         const Limits& limits);

  // The batch must have passed CheckBatch. One that is refused changes nothing. Fails only if the
  // store cannot be read.
  absl::StatusOr<pb::Receipt> Add(const pb::Batch& batch, int64_t arrival_ns, const Snapshot& store,
                                  Changes& changes);

  // Writes the indexes of the batches added since the last call, as one arrival at the time of the
  // last that changed anything.
  absl::StatusOr<JobNews> Finish(const Snapshot& store, Changes& changes);

  // Redoes the stale roll-ups that have had no new rows since `quiet_since_ns`.
  absl::Status Fold(int64_t quiet_since_ns, const Snapshot& store, Changes& changes);

  // These four are for expiry, which must also store what it changes.
  pb::JobState& state() { return state_; }
  pb::CaptureState* FindCapture(uint64_t id);
  void MarkStale(int64_t rollup_index, int64_t now_ns, Changes& changes);
  void ListArrival(int64_t arrival_ns, Changes& changes);

  bool empty() const { return captures_.empty(); }
  std::vector<pb::CaptureState> Captures() const;
  // Whether every capture keeps the rank that it came with.
  bool ranks_are_firm() const { return ranks_are_firm_; }

 private:
  JobWriter(std::string job, const Limits& limits) : job_(std::move(job)), limits_(limits) {}

  absl::StatusOr<bool> HasChunk(uint64_t hash, const Snapshot& store);
  absl::StatusOr<std::optional<uint64_t>> FindMissingChunk(const pb::Batch& batch,
                                                           const Snapshot& store);
  pb::CaptureState& AddCapture(const pb::Batch& batch, Changes& changes);
  bool ReviseCapture(const pb::Batch& batch, pb::CaptureState& state, Changes& changes);
  void Remember(pb::CaptureState& state);
  bool AddBlock(const pb::Block& block, pb::CaptureState& state, Changes& changes);
  absl::StatusOr<bool> AddRun(const pb::StepRun& run, const Snapshot& store,
                              pb::CaptureState& state, Changes& changes);
  bool AddLoggedRun(const pb::StepRun& run, pb::CaptureState& state, Changes& changes);
  void StoreRun(const pb::StepRun& run, bool is_new, pb::CaptureState& state, Changes& changes);
  bool AddFindings(const pb::Findings& findings, pb::CaptureState& state, Changes& changes);
  absl::StatusOr<bool> Revises(const pb::StepRun& run, const pb::CaptureState& state,
                               const Snapshot& store);

  const std::string job_;
  const Limits limits_;
  pb::JobState state_;
  absl::node_hash_map<uint64_t, pb::CaptureState> captures_;
  absl::flat_hash_map<uint64_t, std::vector<pb::CaptureState*>> families_;
  bool ranks_are_firm_ = true;
  bool holds_real_data_ = false;
  absl::flat_hash_set<uint64_t> known_chunks_;
  // When each last got new rows.
  std::map<int64_t, int64_t> stale_rollups_;

  // Since the last Finish.
  int64_t arrival_ns_ = 0;
  absl::flat_hash_set<pb::CaptureState*> changed_captures_;
  std::map<int64_t, pb::JobStep> new_rows_;
  std::vector<const pb::CaptureState*> replaced_;
  pb::Arrival arrival_;
  std::vector<Interval> notable_;
  JobNews news_;
};

}  // namespace steptrace
