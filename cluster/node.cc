#include "cluster/node.h"

#include <random>

#include "analysis/health.h"
#include "analysis/members.h"
#include "cluster/joining.h"
#include "cluster/mover.h"
#include "cluster/peer_service.h"
#include "cluster/router.h"
#include "trace/status.h"

namespace steptrace {
namespace {

using namespace std::chrono_literals;

pb::Member Self(const ClusterOptions& options, const pb::Membership& membership) {
  pb::Member self;
  std::random_device random;
  self.set_instance(uint64_t{random()} << 32 | random());
  self.set_shard(options.shard);
  self.set_shards(options.shards);
  self.set_partition_count(membership.partitions());
  self.set_log(membership.log());
  return self;
}

}  // namespace

struct Node::Parts {
  Store& store;
  const Gate& gate;
  const ClusterOptions options;
  const std::unique_ptr<Topic> topic;
  const std::unique_ptr<Producer> producer;
  const pb::Membership membership;

  Holdings holdings{Self(options, membership)};
  LogWatch watch{*topic, holdings, store};
  Peers peers{options, holdings};
  Router router{store, holdings, watch, peers};
  LogWriter log{*producer, holdings, peers, options.limits};
  const std::shared_ptr<grpc::Service> service = MakePeerService(holdings, router, gate);
  std::unique_ptr<Follower> follower;
  std::unique_ptr<Mover> mover;
};

Node::Node(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}
Node::~Node() = default;

absl::StatusOr<std::unique_ptr<Node>> Node::Open(Store& store, const Gate& gate,
                                                 ClusterOptions options) {
  ASSIGN_OR_RETURN(std::unique_ptr<Topic> topic, Topic::Open(options.kafka));
  ASSIGN_OR_RETURN(const pb::Membership membership, Join(store, *topic, options));
  ASSIGN_OR_RETURN(std::unique_ptr<Producer> producer, Producer::Open(options.kafka));
  ASSIGN_OR_RETURN(const std::vector<pb::Holding> held, store.Read().Holdings());
  std::unique_ptr<Parts> parts(new Parts{store, gate, std::move(options), std::move(topic),
                                         std::move(producer), membership});
  parts->holdings.Begin(held);
  return std::unique_ptr<Node>(new Node(std::move(parts)));
}

Intake& Node::log() { return parts_->log; }
const Shards& Node::shards() const { return parts_->router; }
grpc::Service* Node::service() { return parts_->service.get(); }

void Node::Begin(Collector& collector, const std::string& address) {
  Parts& parts = *parts_;
  parts.holdings.Amend([&](pb::Member& self) { self.set_address(address); });
  parts.peers.Begin();
  parts.follower = std::make_unique<Follower>(parts.options, *parts.topic, parts.holdings,
                                              collector.committer());
  parts.mover = std::make_unique<Mover>(Mover::Parts{parts.options, *parts.topic, parts.store,
                                                     collector.committer(), parts.holdings,
                                                     parts.peers, parts.log, *parts.follower});
  const auto is_settled = [](const pb::Member::Partition& one) {
    return StateOf(one) == "current" || StateOf(one) == "stopped";
  };
  for (int waits = 0; waits < 250; ++waits, std::this_thread::sleep_for(20ms)) {
    if (std::ranges::all_of(parts.holdings.Describe().partitions(), is_settled)) return;
  }
}

void Node::End() {
  parts_->log.Hurry();
  parts_->mover.reset();
  parts_->follower.reset();
  parts_->holdings.Lose(parts_->holdings.Held());
}

MetricsInput Node::Measure(const Collector& collector, Reader reader) const {
  const Places places = parts_->peers.Get();
  PartitionSet& fresh = reader.partitions.emplace(Partitions{parts_->holdings.count()}).numbers;
  for (const pb::Member::Partition& one : places[0]->member.partitions()) {
    if (one.trouble().empty() && one.has_lag_ns() && one.lag_ns() < kAgentLostNs)
      fresh.insert(one.partition());
  }
  MetricsInput input = collector.Measure(reader);
  input.counts.batches[pb::Receipt::OUTCOME_INVALID] += parts_->log.refused();
  for (const auto& place : places) input.members.push_back(place->member);
  return input;
}

}  // namespace steptrace
