// Each rank's rolling window, kept up to date with what is stored.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "analysis/rolling_window.h"
#include "collector/job_writer.h"
#include "storage/snapshot.h"

namespace steptrace {

struct RollingOptions {
  int64_t window_ns = 60 * kSecond;
  // A rank is forgotten this long after its last data arrived.
  int64_t expiry_ns = 600 * kSecond;
  // Ranks beyond those that make this many series are left out of /metrics.
  uint32_t max_series = 1'000'000;
};

struct RankFigures {
  std::string job;
  uint32_t rank;
  std::string host;
  bool simulated;
  int64_t last_arrival_ns;
  RollingFigures figures;
  // Absent for a job with one rank, or a pipeline, whose stages differ.
  std::optional<double> lateness;
};

// One thread updates it while others collect.
class RollingMetrics {
 public:
  explicit RollingMetrics(RollingOptions options) : options_(options) {}

  // Replaces what is known of the job with the latest steps in the store.
  absl::Status Restore(const std::string& job, const JobWriter& writer, const Snapshot& store,
                       int64_t now_ns);

  // Takes in what has just been committed. `store` must include it.
  absl::Status Update(const std::string& job, const JobWriter& writer, const JobNews& news,
                      const Snapshot& store, int64_t now_ns);

  void Expire(int64_t now_ns);
  void Forget(const std::string& job);

  // By job, then rank.
  std::vector<RankFigures> Collect(const Reader& reader = {}) const;

  // By job: those that have arrived since it was last forgotten.
  std::map<std::string, IncidentCounts> Incidents(const Reader& reader) const;

  const RollingOptions& options() const { return options_; }

 private:
  struct Rank {
    RollingWindow traced;
    RollingWindow logged;
    std::string host;
    bool simulated = false;
    int64_t last_arrival_ns = 0;
  };
  struct Job {
    std::map<uint32_t, Rank> ranks;
    bool pipelined = false;
    // By capture id, for the captures whose rank is not firm.
    absl::flat_hash_map<uint64_t, uint32_t> given_ranks;
  };

  struct Troubles {
    IncidentCounts counts = {};
    int64_t last_arrival_ns = 0;
  };

  void AddRun(uint32_t rank, const pb::CaptureState& capture, const pb::StepRun& run,
              Job& job) const;

  const RollingOptions options_;
  mutable std::mutex mutex_;
  std::map<std::string, Job> jobs_;
  std::map<std::string, Troubles> incidents_;
};

}  // namespace steptrace
