// The thread that applies Kafka's log to the store, with its offsets in the same atomic write.
#pragma once

#include <thread>

#include "cluster/holdings.h"
#include "cluster/options.h"
#include "collector/committer.h"

namespace steptrace {

// What it is given must outlive it.
class Follower {
 public:
  Follower(const ClusterOptions& options, const Topic& topic, Holdings& holdings,
           Committer& committer);

  // The jobs that it has deleted since the last call. Thread-safe.
  std::vector<std::string> TakeDeleted();

 private:
  class Reading;

  bool AcceptsGap(uint32_t partition) const;

  const std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
  const ClusterOptions& options_;
  const Topic& topic_;
  Holdings& holdings_;
  Committer& committer_;
  std::mutex mutex_;
  std::vector<std::string> deleted_;
  std::jthread thread_;
};

}  // namespace steptrace
