#include "cluster/joining.h"

#include <spdlog/spdlog.h>

#include "cluster/peers.h"
#include "trace/quantities.h"
#include "trace/status.h"

namespace steptrace {
namespace {

using namespace std::chrono_literals;

// A new topic takes a moment to be known to every broker.
template <typename Ask>
auto Insist(Ask ask) {
  const auto deadline = std::chrono::steady_clock::now() + 20s;
  auto result = ask();
  for (; !result.ok() && std::chrono::steady_clock::now() < deadline; result = ask())
    std::this_thread::sleep_for(200ms);
  return result;
}

// Returns `count`, or if there is none, the number that the topic has.
absl::StatusOr<uint32_t> PrepareTopic(const Topic& topic, const ClusterOptions& options,
                                      std::optional<uint32_t> count, bool may_create,
                                      Topic::Patience patience) {
  absl::StatusOr<uint32_t> found = topic.CountPartitions(patience);
  if (absl::IsNotFound(found.status()) && may_create) {
    if (options.shards > count.value_or(kDefaultPartitions))
      return absl::InvalidArgumentError("there cannot be more shards than --partitions");
    RETURN_IF_ERROR(topic.Create(count.value_or(kDefaultPartitions), options.kafka_replicas));
    found = Insist([&] { return topic.CountPartitions(patience); });
  }
  RETURN_IF_ERROR(found.status());
  if (*found < count.value_or(1)) {
    return Error(Code::kFailedPrecondition, "the topic {} has {}, and the cluster needs {}",
                 topic.name(), Counted(*found, "partition"), count.value_or(1));
  }
  absl::Status settings = topic.CheckSettings();
  if (absl::IsFailedPrecondition(settings)) return settings;
  if (!settings.ok()) spdlog::warn("{}", Message(settings));
  return count.value_or(std::min(*found, kMostPartitions));
}

absl::Status CheckCount(uint32_t count, const ClusterOptions& options) {
  if (options.partitions.value_or(count) != count) {
    return Error(Code::kFailedPrecondition,
                 "the cluster has {} partitions, and that cannot change. Leave out --partitions",
                 count);
  }
  if (options.shards <= count) return absl::OkStatus();
  return Error(Code::kInvalidArgument, "there cannot be more shards than the cluster's {}",
               Counted(count, "partition"));
}

absl::Status BringHistory(const Snapshot& store, const Topic& topic, uint32_t count,
                          std::span<const pb::Member> others, Changes& changes) {
  // A restored backup of the same store has the same history.
  uint64_t history = 0;
  ASSIGN_OR_RETURN(const std::vector<pb::JobState> jobs, store.Jobs());
  for (const pb::JobState& job : jobs) history += Hash(job.SerializeAsString());
  // The agents will soon be heard again, through the log.
  ASSIGN_OR_RETURN(const std::vector<pb::Heartbeat> agents, store.Heartbeats());
  for (const pb::Heartbeat& agent : agents) changes.DeleteHeartbeat(agent);
  if (jobs.empty()) return absl::OkStatus();

  const auto refuse = [](std::string_view why) {
    return Error(Code::kFailedPrecondition,
                 "this store has jobs of its own, and cannot bring them into a cluster {}. It is "
                 "left as it is. Give this collector an empty --data, or a new --kafka-topic",
                 why);
  };
  for (const pb::Member& member : others) {
    for (const pb::Member::Partition& one : member.partitions()) {
      if (one.holding().history() != 0 && one.holding().history() != history)
        return refuse("that began with another store");
    }
  }
  PartitionSet all;
  while (all.size() < count) all.insert(all.size());
  ASSIGN_OR_RETURN(const Offsets starts, Insist([&] { return topic.Starts(all, 5s); }));
  for (const auto& [partition, start] : starts) {
    if (start > 0) return refuse("whose log no longer has its start");
    pb::Holding holding;
    holding.set_partition(partition);
    holding.set_history(history);
    changes.PutHolding(holding);
  }
  spdlog::info("bringing {} into the cluster", Counted(jobs.size(), "job"));
  return absl::OkStatus();
}

absl::Status Keep(const pb::Membership& membership, Changes changes, Store& store) {
  changes.PutMembership(membership);
  RETURN_IF_ERROR(store.PrepareToCommit());
  return store.Commit(changes);
}

absl::StatusOr<pb::Membership> Rejoin(pb::Membership known, Store& store, const Topic& topic,
                                      const ClusterOptions& options) {
  RETURN_IF_ERROR(CheckCount(known.partitions(), options));
  const absl::StatusOr<std::string> log = topic.Identity(2s);
  if (log.ok() && *log != known.log() && options.accept_gap) {
    RETURN_IF_ERROR(PrepareTopic(topic, options, known.partitions(), true, 15s).status());
    known.set_log(*log);
    RETURN_IF_ERROR(Keep(known, {}, store));
  }
  if (log.ok() ? *log != known.log() : !known.log().starts_with(topic.name() + ' ')) {
    return Error(Code::kFailedPrecondition,
                 "the store in {} follows the topic {}, and not {}. Check --data, --kafka and "
                 "--kafka-topic. Only if the old topic is gone for good, add --accept-log-gap",
                 store.folder().string(), known.log(), log.value_or(topic.name()));
  }
  const absl::Status status =
      log.ok() ? PrepareTopic(topic, options, known.partitions(), options.accept_gap, 2s).status()
               : log.status();
  if (!status.ok()) spdlog::error("{}", Message(status));
  return known;
}

}  // namespace

absl::StatusOr<pb::Membership> Join(Store& store, const Topic& topic,
                                    const ClusterOptions& options) {
  ASSIGN_OR_RETURN(const std::optional<pb::Membership> known, store.Read().Membership());
  if (known) return Rejoin(*known, store, topic, options);
  pb::Membership membership;
  ASSIGN_OR_RETURN(*membership.mutable_log(), topic.Identity(15s));
  std::vector<pb::Member> others;
  for (const std::string& address : options.peers) {
    absl::StatusOr<pb::Member> member = DescribePeer(options.dial(address));
    if (member.ok() && member->log() == membership.log()) others.push_back(*std::move(member));
  }
  const std::optional<uint32_t> agreed =
      others.empty() ? options.partitions : others[0].partition_count();
  // If the others have lost their topic, a new one would only hide that.
  ASSIGN_OR_RETURN(const uint32_t count,
                   PrepareTopic(topic, options, agreed, others.empty() || options.accept_gap, 15s));
  RETURN_IF_ERROR(CheckCount(count, options));
  Changes changes;
  RETURN_IF_ERROR(BringHistory(store.Read(), topic, count, others, changes));
  membership.set_partitions(count);
  RETURN_IF_ERROR(Keep(membership, std::move(changes), store));
  return membership;
}

}  // namespace steptrace
