#include "cluster/routing.h"

#include <grpcpp/server_context.h>

#include "absl/strings/str_join.h"
#include "analysis/members.h"
#include "query/inquiries.h"
#include "trace/status.h"

namespace steptrace {
namespace {

// By instance.
using Failures = std::map<uint64_t, absl::Status>;

std::vector<Leg> Plan(const Places& places, const PartitionSet& wanted, const Search& search,
                      const Failures& failed, bool may_lag) {
  // By partition, of the best so far: whether it has stopped, what it lacks, and its place.
  std::map<uint32_t, std::tuple<bool, int64_t, size_t>> best;
  for (size_t at = 0; at < places.size(); ++at) {
    if (failed.contains(places[at]->member.instance())) continue;
    for (const pb::Member::Partition& one : places[at]->member.partitions()) {
      const bool current = StateOf(one) == "current";
      if (!wanted.contains(one.partition()) || !one.has_holding() || !(current || may_lag) ||
          (search.accepts && !search.accepts(*places[at], one)))
        continue;
      const std::tuple rating(
          !one.trouble().empty(),
          one.holding().missed() - (current ? kTimeLimit : one.holding().next_offset()), at);
      auto& chosen = best.try_emplace(one.partition(), rating).first->second;
      chosen = std::min(chosen, rating);
    }
  }
  std::map<size_t, PartitionSet> by_place;
  for (const auto& [partition, rating] : best) by_place[std::get<2>(rating)].insert(partition);
  std::vector<Leg> legs;
  legs.reserve(by_place.size());
  for (auto& [at, partitions] : by_place)
    legs.push_back({places[at], std::move(partitions), may_lag});
  return legs;
}

std::vector<absl::Status> RunAll(std::span<const Leg> legs,
                                 absl::FunctionRef<absl::Status(const Leg&)> run) {
  std::vector<absl::Status> outcomes(legs.size());
  std::vector<std::jthread> others;
  for (size_t at = 1; at < legs.size(); ++at)
    others.emplace_back([&, at] { outcomes[at] = run(legs[at]); });
  outcomes[0] = run(legs[0]);
  others.clear();
  return outcomes;
}

// Why the member was of no use for the missing partitions. Empty if they are no concern of its.
std::string Excuse(const pb::Member& member, const PartitionSet& missing, const Failures& failed) {
  if (!member.unreachable().empty()) {
    const auto owns = [&](uint32_t partition) { return Owns(member, partition); };
    return member.shards() == 0 || std::ranges::any_of(missing, owns) ? member.unreachable() : "";
  }
  for (const pb::Member::Partition& one : member.partitions()) {
    if (!missing.contains(one.partition())) continue;
    if (!one.trouble().empty()) return one.trouble();
    if (failed.contains(member.instance())) return Message(failed.at(member.instance()));
    return one.has_holding() ? "it is behind the log" : "it is still fetching its partitions";
  }
  return "";
}

absl::Status Missing(const Places& places, const PartitionSet& missing, const Failures& failed) {
  const uint32_t count = places[0]->member.shards();
  std::set<uint32_t> shards;
  for (const uint32_t partition : missing) shards.insert(partition % count);
  std::vector<std::string> excuses;
  for (const auto& place : places) {
    const std::string excuse = Excuse(place->member, missing, failed);
    if (!excuse.empty() && excuses.size() < 4)
      excuses.push_back(place->member.address() + ": " + excuse);
  }
  if (excuses.empty()) excuses.emplace_back("none of --peers has it");
  return Error(Code::kDeadlineExceeded, "{} {} of {} did not answer ({})",
               shards.size() > 1 ? "shards" : "shard", absl::StrJoin(shards, ", "), count,
               absl::StrJoin(excuses, "; "));
}

}  // namespace

absl::Status Cover(const Peers& peers, PartitionSet wanted, const Search& search,
                   absl::FunctionRef<absl::Status(const Leg&)> run) {
  Failures failed;
  // One that tells of a store, and not of reaching it.
  absl::Status damage;
  bool refreshed = false;
  bool may_lag = false;
  while (!wanted.empty()) {
    const Places places = peers.Get();
    const std::vector<Leg> legs = Plan(places, wanted, search, failed, may_lag);
    if (legs.empty()) {
      if (!std::exchange(refreshed, true)) {
        peers.Refresh();
      } else if (search.may_lag && !std::exchange(may_lag, true)) {
        std::erase_if(failed, [](const auto& one) { return absl::IsUnavailable(one.second); });
      } else {
        return damage.ok() ? Missing(places, wanted, failed) : damage;
      }
      continue;
    }
    const std::vector<absl::Status> outcomes = RunAll(legs, run);
    for (size_t at = 0; at < legs.size(); ++at) {
      const absl::Status& outcome = outcomes[at];
      if (outcome.ok()) {
        for (const uint32_t partition : legs[at].partitions) wanted.erase(partition);
        continue;
      }
      if (search.is_final && search.is_final(outcome)) return outcome;
      if (absl::IsDataLoss(outcome) || absl::IsResourceExhausted(outcome))
        damage = Within(legs[at].place->member.address(), outcome);
      failed[legs[at].place->member.instance()] = outcome;
    }
  }
  return absl::OkStatus();
}

PeerCall::PeerCall(const Leg& leg, const Inquiry& inquiry)
    : context_(inquiry.call != nullptr ? grpc::ClientContext::FromServerContext(*inquiry.call)
                                       : std::make_unique<grpc::ClientContext>()),
      cancel_(leg.place->lost, [this] { context_->TryCancel(); }) {
  pb::Relay relay;
  for (const std::string& prefix : inquiry.reader.jobs.prefixes) relay.add_job_prefixes(prefix);
  relay.mutable_partitions()->Add(leg.partitions.begin(), leg.partitions.end());
  relay.set_may_lag(leg.may_lag);
  context_->AddMetadata(kRelayKey, relay.SerializeAsString());
}

}  // namespace steptrace
