// The thread that brings in the partitions that this collector's shard owns, and clears out the
// others once their owners have them.
#pragma once

#include "cluster/follower.h"
#include "cluster/log_writer.h"

namespace steptrace {

struct Leg;

class Mover {
 public:
  // All must outlive it.
  struct Parts {
    const ClusterOptions& options;
    const Topic& topic;
    Store& store;
    Committer& committer;
    Holdings& holdings;
    const Peers& peers;
    LogWriter& log;
    Follower& follower;
  };

  explicit Mover(const Parts& parts);

 private:
  absl::Status Round(const std::stop_token& stop);
  absl::Status Announce(const pb::Member& self);
  absl::Status Fetch(const PartitionSet& wanted, const std::stop_token& stop);
  absl::Status Copy(const Leg& leg, const std::stop_token& stop);
  absl::Status StartAfresh(const PartitionSet& partitions, const Places& places);
  absl::Status Clear(const PartitionSet& partitions, const std::stop_token& stop);

  absl::Status Commit(const Changes& changes, bool to_delete = false) const;
  // Stores which partitions are unfinished, and which are newly held.
  absl::Status Settle(const PartitionSet& unfinished, std::span<const pb::Holding> held = {}) const;

  const Parts parts_;
  // By partition, how many gaps it had when its history was last written to the log.
  std::map<uint32_t, uint32_t> announced_;
  std::jthread thread_;
};

}  // namespace steptrace
