// Which partitions this collector has, and how far it has got in each.
#pragma once

#include <condition_variable>
#include <deque>
#include <span>

#include <functional>
#include <optional>
#include <vector>
#include "cluster/kafka/topic.h"
#include "steptrace/v1/cluster.pb.h"

namespace steptrace {

// It follows and serves every partition that it holds, whether its shard owns that or not.
// Thread-safe.
class Holdings {
 public:
  using Clock = std::chrono::steady_clock;
  using Positions = std::map<uint32_t, pb::Holding>;

  // `self` has the instance, the shard and the number of partitions.
  explicit Holdings(pb::Member self);

  uint32_t count() const { return count_; }
  pb::Member Describe() const;
  void Amend(const std::function<void(pb::Member&)>& change);

  // The first must follow the write of their keys, and the second must come before their deletion.
  void Begin(std::span<const pb::Holding> held);
  void Lose(const PartitionSet& partitions);
  // With a `history`, a copy that has it is to take this one's place.
  void Stop(uint32_t partition, const std::string& trouble, uint64_t history = 0);
  // Those three change the generation, as this does. The log is then read afresh.
  void Restart();
  uint64_t generation() const;

  PartitionSet Held() const;
  // Those that have not stopped.
  Positions Followed() const;
  uint64_t WantedHistory(uint32_t partition) const;

  // After a commit. The verdicts are of those entries of which not all was stored.
  void Advance(const Positions& positions, std::span<const pb::Verdict> verdicts);
  // What Kafka said when it was asked at that time.
  void NoteEnds(const Offsets& ends, Clock::time_point asked);

  // Waits until all before these offsets has been applied, but not for a partition that is not
  // followed. Returns whether it has.
  bool Await(const Offsets& ends, Clock::time_point deadline) const;
  pb::AwaitResponse Verdicts(const pb::AwaitRequest& request, Clock::time_point deadline) const;

 private:
  struct State {
    std::optional<pb::Holding> holding;
    std::string trouble;
    uint64_t wanted_history = 0;
    // The ends of the log that it has yet to reach, and when they were that.
    std::deque<std::pair<int64_t, Clock::time_point>> ends;
    std::optional<Clock::time_point> current_at;
    // By offset. Any other entry from `known_from` on was stored whole.
    std::map<int64_t, pb::Verdict> verdicts;
    int64_t known_from = 0;

    bool followed() const { return holding && trouble.empty(); }
    void PassEnds();
  };

  const uint32_t count_;
  mutable std::mutex mutex_;
  mutable std::condition_variable changed_;
  pb::Member self_;
  std::vector<State> states_;
  uint64_t generation_ = 0;
};

}  // namespace steptrace
