// The one step through which everything enters the store.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "collector/expiry.h"
#include "collector/job_writer.h"
#include "collector/rolling_metrics.h"
#include "steptrace/v1/ingest.pb.h"
#include "storage/store.h"
#include "trace/flaws.h"

namespace steptrace {

// What has come in since the collector started.
struct IngestCounts {
  uint64_t events = 0;
  uint64_t bytes = 0;
  std::array<uint64_t, pb::Receipt::Outcome_ARRAYSIZE> batches{};
  FlawCounts flaws;
  Expired expired;
};

struct Delivery {
  const google::protobuf::RepeatedPtrField<pb::Batch>* batches;
  int64_t arrival_ns;
};

// Call it from one thread, except for counts(). Times are Unix times.
class Applier {
 public:
  // `metrics` may be null. Both must outlive the applier.
  Applier(Store& store, RollingMetrics* metrics, Limits limits = {})
      : store_(store), metrics_(metrics), limits_(limits) {}

  // Takes the store as it now is, and brings back the rolling metrics of the jobs that got data
  // lately.
  absl::Status Resume(int64_t now_ns);

  // Stores the requests in one synced, atomic write, and gives a response for each, without a
  // budget. After a failure they may or may not be stored, and can safely be applied again.
  absl::StatusOr<std::vector<pb::UploadResponse>> Apply(std::span<const pb::UploadRequest> requests,
                                                        int64_t arrival_ns);
  // The same for batches that arrived at different times. `changes` are a part of the write.
  absl::StatusOr<std::vector<pb::UploadResponse>> Apply(std::span<const Delivery> deliveries,
                                                        Changes changes);

  // Redoes the roll-ups that have had no new rows for `quiet_ns`, and lets go of idle jobs and of
  // agents that are long gone.
  absl::Status Tidy(int64_t now_ns, int64_t quiet_ns);

  // Expires the tier's oldest arrivals from before `before_ns`: as many as take a moment, or free
  // `most_bytes`. Absent if there were none. Spared events from before then must have
  // expired before any steps do. Nothing expires while a partition is on its way in or out.
  absl::StatusOr<std::optional<Expired>> Expire(Tier tier, int64_t before_ns, uint64_t most_bytes,
                                                int64_t now_ns);

  // Fails with kNotFound if there is no such job.
  absl::Status Delete(const std::string& job);

  IngestCounts counts() const;

 private:
  struct Job {
    std::unique_ptr<JobWriter> writer;
    int64_t last_used_ns = 0;
  };
  using News = std::map<std::string, JobNews>;

  absl::StatusOr<JobWriter*> Writer(const std::string& job, const Snapshot& store, int64_t now_ns);
  absl::StatusOr<std::vector<pb::UploadResponse>> Stage(std::span<const Delivery> deliveries,
                                                        Changes& changes, News& news);
  absl::StatusOr<pb::Receipt> StageBatch(const pb::Batch& batch, int64_t arrival_ns,
                                         const Snapshot& store, Changes& changes, News& news);
  absl::StatusOr<bool> HasRoomFor(const std::string& job, const Snapshot& store);
  void Forget(const std::string& job);
  void ForgetAll();
  void Announce(const News& news, std::span<const pb::UploadResponse> responses);
  absl::Status CommitOrForget(absl::Status staged, const Changes& changes);

  Store& store_;
  RollingMetrics* const metrics_;
  const Limits limits_;
  std::map<std::string, Job> jobs_;
  // Of those that are stored or have a writer, by partition. Empty if it is not known.
  std::vector<size_t> job_counts_;
  // No tier lists anything earlier. Starting there saves passing over the deleted keys again.
  std::array<int64_t, kTiers.size()> oldest_ns_ = {-kTimeLimit, -kTimeLimit, -kTimeLimit};
  int64_t next_agent_check_ns_ = 0;
  mutable std::mutex counts_mutex_;
  IngestCounts counts_;
};

}  // namespace steptrace
