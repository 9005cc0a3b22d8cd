#include "cluster/mover.h"

#include <spdlog/spdlog.h>

#include "absl/strings/str_join.h"
#include "analysis/members.h"
#include "cluster/peer_reader.h"
#include "trace/pause.h"
#include "trace/quantities.h"
#include "trace/status.h"

namespace steptrace {
namespace {

using namespace std::chrono_literals;
using Partition = pb::Member::Partition;

constexpr uint32_t kPageBytes = 4 << 20;
// Their keys do not start with a job, so a partition's are scattered.
constexpr std::array kScatteredKinds = {KeyKind::kArrival, KeyKind::kSparedArrival,
                                        KeyKind::kSummaryArrival, KeyKind::kHeartbeat};

KeyRange AllOf(KeyKind kind) { return {Key(kind).bytes(), Key(kind).End()}; }

std::string InWords(const PartitionSet& partitions) {
  return fmt::format("partition{} {}", partitions.size() > 1 ? "s" : "",
                     absl::StrJoin(partitions, ", "));
}

bool AllAnswer(const Places& places) {
  return std::ranges::all_of(places,
                             [](const auto& place) { return place->member.unreachable().empty(); });
}

// Whether all agree on the shards, and each of its owners has all that this collector has of it.
bool IsSafeElsewhere(const Partition& own, const Places& places) {
  bool is_owned = false;
  for (const auto& place : places) {
    const pb::Member& member = place->member;
    if (!member.unreachable().empty() || member.shards() != places[0]->member.shards())
      return false;
    if (!Owns(member, own.partition())) continue;
    const auto theirs =
        std::ranges::find(member.partitions(), own.partition(), &Partition::partition);
    if (theirs == member.partitions().end() || StateOf(*theirs) != "current") return false;
    const pb::Holding& holding = theirs->holding();
    if (holding.missed() > own.holding().missed() ||
        (own.holding().history() != 0 &&
         (holding.history() != own.holding().history() || !holding.history_is_logged())))
      return false;
    is_owned = true;
  }
  return is_owned;
}

// Whether `theirs` is a copy to take, in place of whatever this collector has.
bool IsBetter(const Partition& theirs, const Partition& own, uint64_t wanted_history) {
  const pb::Holding& holding = theirs.holding();
  if (wanted_history != 0)
    return holding.history() == wanted_history && holding.history_is_logged();
  return !own.has_holding() || (own.holding().gaps() > 0 && StateOf(theirs) == "current" &&
                                holding.missed() < own.holding().missed());
}

// What the other collectors hold of the partition.
std::vector<Partition> CopiesOf(uint32_t partition, const Places& places) {
  std::vector<Partition> copies;
  for (const auto& place : std::span(places).subspan(1)) {
    for (const Partition& one : place->member.partitions()) {
      if (one.partition() == partition && one.has_holding()) copies.push_back(one);
    }
  }
  return copies;
}

}  // namespace

Mover::Mover(const Parts& parts)
    : parts_(parts), thread_([this](const std::stop_token& stop) {
        absl::Status reported;
        do {
          const absl::Status status = Round(stop);
          if (std::exchange(reported, status) != status && !status.ok() && !stop.stop_requested())
            spdlog::error("cannot move partitions yet: {}", Message(status));
        } while (Pause(500ms, stop));
      }) {}

absl::Status Mover::Round(const std::stop_token& stop) {
  Store& store = parts_.store;
  ASSIGN_OR_RETURN(const std::optional<pb::Membership> membership, store.Read().Membership());
  if (membership && !membership->unfinished().empty())
    RETURN_IF_ERROR(
        Clear({membership->unfinished().begin(), membership->unfinished().end()}, stop));
  for (const std::string& job : parts_.follower.TakeDeleted()) {
    if (const absl::Status status = store.ReclaimAfterReaders({job, 0.01}, stop); !status.ok())
      spdlog::warn("the space of {} is not yet free: {}", job, Message(status));
  }

  const Places places = parts_.peers.Get();
  const pb::Member& self = places[0]->member;
  absl::Status status = Announce(self);
  PartitionSet wanted;
  PartitionSet surplus;
  for (const Partition& one : self.partitions()) {
    const bool is_outdone = parts_.holdings.WantedHistory(one.partition()) != 0;
    if (Owns(self, one.partition())) {
      const auto is_better = [&](const Partition& theirs) { return IsBetter(theirs, one, 0); };
      if (!one.has_holding() || is_outdone ||
          std::ranges::any_of(CopiesOf(one.partition(), places), is_better))
        wanted.insert(one.partition());
    } else if ((StateOf(one) == "current" || is_outdone) && IsSafeElsewhere(one, places)) {
      surplus.insert(one.partition());
    }
  }
  if (!surplus.empty()) {
    RETURN_IF_ERROR(Clear(surplus, stop));
    spdlog::info("handed over {}", InWords(surplus));
  }
  if (!wanted.empty()) status.Update(Fetch(wanted, stop));
  return status;
}

absl::Status Mover::Announce(const pb::Member& self) {
  std::vector<LogWriter::Entry> entries;
  std::map<uint32_t, uint32_t> announced = announced_;
  for (const Partition& one : self.partitions()) {
    const pb::Holding& holding = one.holding();
    if (holding.history() == 0 || holding.history_is_logged() || !one.trouble().empty() ||
        (announced.contains(one.partition()) && announced[one.partition()] == holding.gaps()))
      continue;
    announced[one.partition()] = holding.gaps();
    entries.push_back({one.partition()});
    entries.back().content.set_history(holding.history());
  }
  if (!entries.empty()) parts_.log.Append(entries);
  for (const LogWriter::Entry& entry : entries) RETURN_IF_ERROR(entry.offset.status());
  announced_ = std::move(announced);
  return absl::OkStatus();
}

absl::Status Mover::Fetch(const PartitionSet& wanted, const std::stop_token& stop) {
  parts_.peers.Refresh();
  const Places places = parts_.peers.Get();
  std::map<uint32_t, Partition> own;
  for (const Partition& one : places[0]->member.partitions()) own[one.partition()] = one;
  const auto is_better = [&](const Partition& theirs) {
    return IsBetter(theirs, own.at(theirs.partition()),
                    parts_.holdings.WantedHistory(theirs.partition()));
  };
  PartitionSet offered;
  PartitionSet unheld;
  std::vector<pb::Holding> resigned;
  for (const uint32_t partition : wanted) {
    const std::vector<Partition> copies = CopiesOf(partition, places);
    const uint64_t history = parts_.holdings.WantedHistory(partition);
    const auto has_history = [&](const Partition& copy) {
      return copy.holding().history() == history;
    };
    if (std::ranges::any_of(copies, is_better)) {
      offered.insert(partition);
    } else if (!own[partition].has_holding()) {
      if (copies.empty()) unheld.insert(partition);
    } else if (history != 0 && parts_.options.accept_gap && AllAnswer(places) &&
               std::ranges::none_of(copies, has_history)) {
      spdlog::error(
          "partition {}: going on without its history from before the log, as --accept-log-gap "
          "allows",
          partition);
      pb::Holding& holding = resigned.emplace_back(own[partition].holding());
      holding.set_history(history);
      holding.set_gaps(holding.gaps() + 1);
      holding.set_missed(holding.missed() + 1);
    }
  }
  absl::Status status = unheld.empty() ? absl::OkStatus() : StartAfresh(unheld, places);
  if (!resigned.empty()) status.Update(Settle({}, resigned));
  const Search search = {
      .accepts = [&](const Place& place,
                     const Partition& one) { return place.channel != nullptr && is_better(one); },
      .is_final = [&](const absl::Status&) { return stop.stop_requested(); }};
  std::mutex one_at_a_time;
  status.Update(Cover(parts_.peers, offered, search, [&](Leg leg) {
    const std::lock_guard lock(one_at_a_time);
    leg.may_lag = true;
    return Copy(leg, stop);
  }));
  return status;
}

absl::Status Mover::StartAfresh(const PartitionSet& partitions, const Places& places) {
  ASSIGN_OR_RETURN(const Offsets starts, parts_.topic.Starts(partitions, 2s));
  std::vector<pb::Holding> held;
  for (const auto& [partition, start] : starts) {
    if (start > 0 && !(parts_.options.accept_gap && AllAnswer(places))) {
      parts_.holdings.Stop(
          partition,
          fmt::format(
              "partition {}: Kafka no longer has its start, and no collector that answers has a "
              "copy. "
              "Start one that has, or restore a backup. To go on without its history, start all, "
              "and this one once with --accept-log-gap",
              partition));
      continue;
    }
    if (start > 0)
      spdlog::error("partition {}: going on from offset {}, as --accept-log-gap allows", partition,
                    start);
    pb::Holding& holding = held.emplace_back();
    holding.set_partition(partition);
    holding.set_next_offset(start);
    holding.set_gaps(start > 0 ? 1 : 0);
    holding.set_missed(start);
  }
  return held.empty() ? absl::OkStatus() : Settle({}, held);
}

absl::Status Mover::Copy(const Leg& leg, const std::stop_token& stop) {
  const std::string& address = leg.place->member.address();
  const Inquiry inquiry;
  PeerReader source(leg, inquiry);
  const std::stop_callback cancel(stop, [&] { source.Cancel(); });
  std::vector<pb::Holding> held;
  RETURN_IF_ERROR(
      source.Scan(AllOf(KeyKind::kHolding), kPageBytes, [&](auto, std::string_view value) {
        pb::Holding& holding = held.emplace_back();
        return holding.ParseFromArray(value.data(), static_cast<int>(value.size())) &&
                       leg.partitions.contains(holding.partition())
                   ? absl::OkStatus()
                   : absl::DataLossError("its account of a partition is damaged");
      }));
  spdlog::info("copying {} from {}", InWords(leg.partitions), address);
  PartitionSet in_the_way;
  std::ranges::set_intersection(parts_.holdings.Held(), leg.partitions,
                                std::inserter(in_the_way, in_the_way.end()));
  ASSIGN_OR_RETURN(const std::optional<pb::Membership> membership,
                   parts_.store.Read().Membership());
  if (membership)
    in_the_way.insert(membership->unfinished().begin(), membership->unfinished().end());
  if (!in_the_way.empty()) RETURN_IF_ERROR(Clear(in_the_way, stop));
  RETURN_IF_ERROR(Settle(leg.partitions));

  std::vector<KeyRange> ranges;
  for (const KeyKind kind : kJobKinds) {
    for (const uint32_t partition : leg.partitions)
      ranges.push_back(RangeOfPartition(kind, partition, parts_.holdings.count()));
  }
  std::ranges::transform(kScatteredKinds, std::back_inserter(ranges), AllOf);
  Changes changes;
  uint64_t bytes = 0;
  uint64_t committed_bytes = 0;
  for (const KeyRange& range : ranges) {
    RETURN_IF_ERROR(
        source.Scan(range, kPageBytes, [&](std::string_view key, std::string_view value) {
          changes.PutRaw(std::string(key), std::string(value));
          if ((bytes += key.size() + value.size()) < committed_bytes + kPageBytes)
            return absl::OkStatus();
          committed_bytes = bytes;
          return Commit(std::exchange(changes, {}));
        }));
  }
  RETURN_IF_ERROR(Commit(changes));
  RETURN_IF_ERROR(Settle({}, held));
  spdlog::info("copied {} from {}", HumanBytes(bytes), address);
  return absl::OkStatus();
}

absl::Status Mover::Clear(const PartitionSet& partitions, const std::stop_token& stop) {
  constexpr size_t kAtOnce = 20'000;
  const uint32_t count = parts_.holdings.count();
  Store& store = parts_.store;
  RETURN_IF_ERROR(Settle(partitions));
  Changes changes;
  for (const uint32_t partition : partitions) changes.DeletePartition(partition, count);
  RETURN_IF_ERROR(Commit(changes, true));
  for (const KeyKind kind : kScatteredKinds) {
    KeyRange rest = AllOf(kind);
    for (absl::Status scanned = absl::OutOfRangeError(""); !scanned.ok();) {
      if (!absl::IsOutOfRange(scanned)) return scanned;
      if (stop.stop_requested()) return absl::CancelledError("stopped");
      Changes some;
      size_t seen = 0;
      scanned =
          store.Read().ForEachEntry(KeyRange(rest), [&](std::string_view key, std::string_view) {
            rest.first = key;
            if (partitions.contains(PartitionOfKey(key, count).value_or(count)))
              some.DeleteRaw(std::string(key));
            return ++seen < kAtOnce ? absl::OkStatus() : absl::OutOfRangeError("");
          });
      RETURN_IF_ERROR(Commit(some, true));
    }
  }
  RETURN_IF_ERROR(Settle({}));
  if (const absl::Status status = store.ReclaimAfterReaders({}, stop);
      !status.ok() && !stop.stop_requested())
    spdlog::warn("the space of {} is not yet free: {}", InWords(partitions), Message(status));
  return absl::OkStatus();
}

absl::Status Mover::Commit(const Changes& changes, bool to_delete) const {
  if (changes.empty()) return absl::OkStatus();
  return parts_.committer.Run([&](Applier&) {
    RETURN_IF_ERROR(parts_.store.PrepareToCommit(to_delete));
    return parts_.store.Commit(changes);
  });
}

absl::Status Mover::Settle(const PartitionSet& unfinished,
                           std::span<const pb::Holding> held) const {
  pb::Membership membership;
  membership.set_partitions(parts_.holdings.count());
  membership.set_log(parts_.holdings.Describe().log());
  membership.mutable_unfinished()->Add(unfinished.begin(), unfinished.end());
  Changes changes;
  changes.PutMembership(membership);
  for (const pb::Holding& holding : held) changes.PutHolding(holding);
  for (const uint32_t partition : unfinished) changes.DeleteHolding(partition);
  return parts_.committer.Run([&](Applier& applier) {
    RETURN_IF_ERROR(parts_.store.PrepareToCommit(true));
    RETURN_IF_ERROR(parts_.store.Commit(changes));
    if (!unfinished.empty()) parts_.holdings.Lose(unfinished);
    if (!held.empty()) parts_.holdings.Begin(held);
    return applier.Resume(NowNs());
  });
}

}  // namespace steptrace
