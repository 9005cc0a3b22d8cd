#include "cluster/log_watch.h"

#include <spdlog/spdlog.h>

#include "analysis/members.h"
#include "trace/pause.h"
#include "trace/quantities.h"
#include "trace/status.h"
#include "trace/text.h"

namespace steptrace {

using namespace std::chrono_literals;

LogWatch::LogWatch(const Topic& topic, Holdings& holdings, const Store& store)
    : topic_(topic),
      holdings_(holdings),
      thread_([this, &store](const std::stop_token& stop) { Work(store, stop); }) {}

absl::StatusOr<Offsets> LogWatch::Look(const PartitionSet& partitions,
                                       Topic::Patience patience) const {
  const Holdings::Positions before = holdings_.Followed();
  const auto asked = Holdings::Clock::now();
  ASSIGN_OR_RETURN(Offsets ends, topic_.Ends(partitions, patience));
  for (const auto& [partition, end] : ends) {
    if (before.contains(partition) && end < before.at(partition).next_offset())
      return Error(Code::kDataLoss, "Kafka's topic {} has become shorter", topic_.name());
  }
  holdings_.NoteEnds(ends, asked);
  return ends;
}

void LogWatch::Work(const Store& store, const std::stop_token& stop) {
  uint64_t generation = 0;
  Code last = Code::kOk;
  for (int tick = 0; Pause(50ms, stop); ++tick) {
    const uint64_t current = holdings_.generation();
    if (std::exchange(generation, current) == current && tick % 20 != 0) continue;
    PartitionSet followed;
    for (const auto& entry : holdings_.Followed()) followed.insert(entry.first);
    absl::Status status = Look(followed, 2s).status();
    if (!status.ok() && absl::IsNotFound(topic_.CountPartitions(500ms).status())) {
      status = Error(Code::kNotFound,
                     "Kafka has no topic {}. To go on with a new one, without what had not been "
                     "read of the old, start once with --accept-log-gap",
                     topic_.name());
    }
    kafka_answers_ = status.ok();
    if (status.code() != last) {
      status.ok() ? spdlog::info("Kafka answers again") : spdlog::error("{}", Message(status));
      // Reading it afresh shows whether it is another log.
      if (absl::IsDataLoss(status) || last == Code::kNotFound) holdings_.Restart();
      last = status.code();
    }
    const std::string refusal = ValidUtf8(Message(store.Refusal()));
    holdings_.Amend([&, bytes = store.StoredBytes(), free = store.FreeBytes()](pb::Member& self) {
      self.set_kafka_trouble(Message(status));
      self.set_refusal(refusal);
      self.set_store_bytes(bytes);
      self.set_free_bytes(free);
    });
  }
}

Caveats LogWatch::CatchUp(const PartitionSet& partitions) const {
  // Longer than Kafka takes to replace a dead leader, and give out what that had.
  constexpr int64_t kElectionNs = 15 * kSecond;
  const absl::StatusOr<Offsets> ends = Look(partitions, kafka_answers_ ? 2s : 200ms);
  const bool reached = ends.ok() && holdings_.Await(*ends, Holdings::Clock::now() + 2s);
  Caveats caveats;
  if (reached) return caveats;
  const pb::Member self = holdings_.Describe();
  const std::string who =
      fmt::format("shard {} of {}, at {},", self.shard(), self.shards(), self.address());
  int64_t lag_ns = 0;
  bool is_behind = ends.ok();
  for (const pb::Member::Partition& partition : self.partitions()) {
    if (!partitions.contains(partition.partition())) continue;
    if (!partition.trouble().empty()) {
      caveats.lacking.insert(fmt::format("{} has stopped: {}", who, partition.trouble()));
      return caveats;
    }
    lag_ns = std::max(lag_ns, partition.has_lag_ns() ? partition.lag_ns() : kTimeLimit);
    is_behind = is_behind || partition.lag_entries() > 0;
  }
  if (lag_ns == kTimeLimit) {
    caveats.lacking.insert(who + (ends.ok() ? " has yet to catch up with the log"
                                            : " may be behind, and " + Message(ends.status())));
  } else if (is_behind && (ends.ok() || lag_ns > kElectionNs)) {
    caveats.lacking.insert(fmt::format("{} is {} behind the log", who, HumanDuration(lag_ns)));
  } else if (lag_ns >= kCurrentLagNs) {
    caveats.warnings.insert(
        fmt::format("{} has not heard from Kafka for {}", who, HumanDuration(lag_ns)));
  }
  return caveats;
}

}  // namespace steptrace
