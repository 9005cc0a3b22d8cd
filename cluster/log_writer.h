// Puts uploads into Kafka's log, and answers them with what their shards made of them.
#pragma once

#include <deque>

#include "absl/container/flat_hash_map.h"
#include "cluster/kafka/producer.h"
#include "cluster/peers.h"
#include "collector/intake.h"

namespace steptrace {

// Whatever arrives during one write goes into the next. What it is given must outlive it.
class LogWriter : public Intake {
 public:
  struct Entry {
    uint32_t partition;
    pb::LogEntry content;
    size_t bytes = 0;
    // These two are set by Append.
    absl::StatusOr<int64_t> offset = absl::UnknownError("not written");
    absl::StatusOr<pb::Verdict> verdict =
        absl::DeadlineExceededError("its shard has not said what became of it");
  };

  LogWriter(Producer& producer, const Holdings& holdings, const Peers& peers, Limits limits);

  void Submit(pb::UploadRequest request, size_t bytes, std::chrono::microseconds linger,
              Done done) override;
  absl::StatusOr<pb::DeleteResponse> Delete(const std::string& job,
                                            const std::stop_token& stop) override;

  // Writes the entries. Then it waits for the verdicts on batches and deletions, as far as there
  // are collectors that are up to date.
  void Append(std::span<Entry> entries);

  // From now on nothing waits for Kafka.
  void Hurry() { hurry_.request_stop(); }

  // Batches that were not fit for the log.
  uint64_t refused() const { return refused_; }

 private:
  using Clock = std::chrono::steady_clock;

  struct Upload {
    pb::UploadRequest request;
    size_t bytes;
    Done done;
  };
  // Where an agent's last heartbeat went.
  struct Whereabouts {
    PartitionSet partitions;
    Clock::time_point time;
  };
  class Round;

  void Work(const std::stop_token& stop);
  // Answers them. Fails if Kafka did not take it all.
  absl::Status Write(std::span<Upload> uploads);
  void FailWaiting(const absl::Status& failure);
  void AddHeartbeat(pb::Heartbeat heartbeat, Round& round);
  void AwaitVerdicts(std::span<Entry> entries) const;

  Producer& producer_;
  const Holdings& holdings_;
  const Peers& peers_;
  const Limits limits_;
  std::stop_source hurry_;
  std::atomic<uint64_t> refused_ = 0;
  // These two are the thread's own.
  absl::flat_hash_map<std::string, Whereabouts> agents_;
  bool failing_ = false;

  std::mutex mutex_;
  std::condition_variable_any submitted_;
  std::deque<Upload> uploads_;
  Clock::time_point due_;
  std::jthread thread_;
};

}  // namespace steptrace
