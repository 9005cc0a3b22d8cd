// Streams batches to a collector until each is answered.
#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "absl/status/status.h"
#include "steptrace/v1/ingest.pb.h"
#include "trace/vocabulary.h"

namespace grpc {
class Channel;
}

namespace steptrace {

// Whether the batch is on the collector's disk.
inline bool IsAccepted(const pb::Receipt& receipt) {
  return receipt.outcome() == pb::Receipt::OUTCOME_STORED ||
         receipt.outcome() == pb::Receipt::OUTCOME_DUPLICATE;
}

// To collectors that can stand in for each other. There is at least one.
using Channels = std::vector<std::shared_ptr<grpc::Channel>>;

// Sends in order, and again, to the next collector, after a broken connection. Thread-safe. Its
// callbacks run on its own threads, and must not call it.
class Uplink {
 public:
  struct Options {
    // If set, the uplink gives up when a collector refuses it, when none is there at the start, or
    // when each has failed and no batch has been answered for this long. A receipt then means that
    // the batch can be queried. If not, it tries for ever.
    std::optional<std::chrono::seconds> patience;
    // How long a small batch waits for others to share its request. Each request wakes the
    // collector, which costs it more than a small batch does.
    std::chrono::milliseconds gather = std::chrono::milliseconds(10);
    // Asked every few seconds, if set.
    std::function<pb::Heartbeat()> heartbeat;
    // Told when a collector is reached, and when it cannot be, with its place in the list, if set.
    std::function<void(size_t, const absl::Status&)> on_change;
  };
  using OnReceipt = std::function<void(const pb::Receipt&)>;

  Uplink(Channels channels, Options options);
  // Abandons what is unanswered.
  ~Uplink() { Stop(); }

  // Waits for room in the collector's budget. Fails once the uplink has given up or been stopped.
  absl::Status Send(pb::Batch batch, OnReceipt on_receipt);
  // Waits until the collector has been reached and every receipt has been delivered.
  absl::Status Drain();
  // Sends a heartbeat now, and waits a moment for it to be taken.
  void Beat();
  // Makes waiting and later calls fail. No callback runs after it returns.
  void Stop();

 private:
  class Session;
  struct Pending {
    pb::Batch batch;
    size_t bytes;
    OnReceipt on_receipt;
  };

  void Run(const std::stop_token& stop);

  const Channels channels_;
  const Options options_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<Pending> pending_;
  size_t pending_bytes_ = 0;
  size_t budget_bytes_ = 0;
  std::optional<std::chrono::steady_clock::time_point> last_answer_;
  // When batches were last answered, or none was waiting.
  std::chrono::steady_clock::time_point last_headway_ = std::chrono::steady_clock::now();
  bool beat_wanted_ = false;
  absl::Status failure_;
  std::jthread thread_;
};

}  // namespace steptrace
