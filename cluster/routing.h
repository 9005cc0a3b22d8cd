// Finds a collector for each of some partitions, and another when that one fails.
#pragma once

#include <grpcpp/client_context.h>

#include <grpcpp/channel.h>
#include "cluster/peers.h"
#include "query/shards.h"

namespace steptrace {

// The part of a task that goes to one collector.
struct Leg {
  std::shared_ptr<const Place> place;
  PartitionSet partitions;
  // No collector that is up to date could do it.
  bool may_lag = false;

  bool is_here() const { return place->channel == nullptr; }
};

struct Search {
  // Whether to go on to collectors that are behind.
  bool may_lag = true;
  // Of those that hold the partition, which will do. By default, all.
  std::function<bool(const Place&, const pb::Member::Partition&)> accepts;
  // Whether a failure is the end of it. By default none is.
  std::function<bool(const absl::Status&)> is_final;
};

// Runs legs, several at once, until each partition has been in one that succeeded. It prefers those
// that are up to date, then those with the most, then this collector, then the order of the list.
// Fails with kDeadlineExceeded, naming the shards, if some partition had nobody to answer.
absl::Status Cover(const Peers& peers, PartitionSet wanted, const Search& search,
                   absl::FunctionRef<absl::Status(const Leg&)> run);

// A call for a leg that is not here. It is cancelled with the inquiry, or when the peer is lost.
class PeerCall {
 public:
  PeerCall(const Leg& leg, const Inquiry& inquiry);

  grpc::ClientContext& context() const { return *context_; }

 private:
  const std::unique_ptr<grpc::ClientContext> context_;
  const std::stop_callback<std::function<void()>> cancel_;
};

}  // namespace steptrace
