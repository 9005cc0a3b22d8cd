// The other collectors, as each last described itself.
#pragma once

#include <condition_variable>
#include <list>
#include <thread>

#include "cluster/holdings.h"
#include "cluster/options.h"

namespace steptrace {

struct Place {
  pb::Member member;
  // Null for this collector, and for one that does not answer.
  std::shared_ptr<grpc::Channel> channel;
  // Is stopped once the collector no longer answers.
  std::stop_token lost;
};
using Places = std::vector<std::shared_ptr<const Place>>;

absl::StatusOr<pb::Member> DescribePeer(const std::shared_ptr<grpc::Channel>& channel,
                                        const std::stop_token& stop = {});

// Thread-safe. What it is given must outlive it.
class Peers {
 public:
  Peers(const ClusterOptions& options, Holdings& holdings);

  // From now on each is asked once a second. This collector must be listening by then.
  void Begin();

  // This collector first.
  Places Get() const;
  // Asks all now, and waits a moment for those that are not known to hang.
  void Refresh() const;

 private:
  struct Peer {
    std::shared_ptr<const Place> place;
    uint64_t answered_round = 0;
    bool hangs = false;
    std::jthread thread;
  };

  void Poll(Peer& peer, const std::string& address, const std::stop_token& stop);

  const ClusterOptions& options_;
  Holdings& holdings_;
  mutable std::mutex mutex_;
  mutable std::condition_variable_any changed_;
  mutable uint64_t round_ = 1;
  std::list<Peer> peers_;
};

}  // namespace steptrace
