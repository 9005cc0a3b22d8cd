#include "cluster/peers.h"

#include <grpcpp/channel.h>
#include <spdlog/spdlog.h>

#include "steptrace/v1/cluster.grpc.pb.h"
#include "trace/rpc_status.h"
#include "trace/text.h"

namespace steptrace {
namespace {

using namespace std::chrono_literals;

std::string CauseOf(const absl::Status& status) {
  const std::string message = Printable(Message(status));
  if (absl::IsUnimplemented(status)) return "it runs without --kafka";
  if (absl::IsDeadlineExceeded(status)) return "it is silent";
  if (absl::IsUnauthenticated(status) || absl::IsPermissionDenied(status))
    return fmt::format("it refuses: {}. See --peer-token-file and --peer-cert", message);
  return absl::IsUnavailable(status) ? CauseOfUnavailable(message) : message;
}

absl::Status CheckSameCluster(const pb::Member& member, const pb::Member& self) {
  if (member.log() != self.log())
    return Error(Code::kFailedPrecondition, "it is of another cluster, on the topic {}",
                 member.log());
  const uint32_t count = self.partition_count();
  if (member.partition_count() == count &&
      std::ranges::all_of(member.partitions(),
                          [&](const auto& one) { return one.partition() < count; }))
    return absl::OkStatus();
  return Error(Code::kFailedPrecondition, "it has {} partitions, and this collector has {}",
               member.partition_count(), count);
}

}  // namespace

absl::StatusOr<pb::Member> DescribePeer(const std::shared_ptr<grpc::Channel>& channel,
                                        const std::stop_token& stop) {
  grpc::ClientContext call;
  call.set_deadline(DeadlineIn(3s));
  const std::stop_callback cancel(stop, [&] { call.TryCancel(); });
  pb::Member member;
  RETURN_IF_ERROR(FromGrpc(pb::Peer::Stub(channel).Describe(&call, {}, &member)));
  return member;
}

Peers::Peers(const ClusterOptions& options, Holdings& holdings)
    : options_(options), holdings_(holdings) {
  for (const std::string& address : options.peers) {
    Place place;
    place.member.set_address(address);
    place.member.set_unreachable("it has yet to answer");
    peers_.emplace_back().place = std::make_shared<Place>(std::move(place));
  }
}

void Peers::Begin() {
  const std::lock_guard lock(mutex_);
  for (Peer& peer : peers_) {
    peer.thread = std::jthread([this, &peer, address = peer.place->member.address()](
                                   const std::stop_token& stop) { Poll(peer, address, stop); });
  }
}

void Peers::Poll(Peer& peer, const std::string& address, const std::stop_token& stop) {
  const pb::Member self = holdings_.Describe();
  Place place;
  std::stop_source lost;
  for (std::unique_lock lock(mutex_); !stop.stop_requested();) {
    const uint64_t round = round_;
    lock.unlock();
    // A new channel does not wait out an old one's backoff.
    if (!place.channel) place.channel = options_.dial(address);
    absl::StatusOr<pb::Member> answer = DescribePeer(place.channel, stop);
    absl::Status status = answer.ok() ? CheckSameCluster(*answer, self) : answer.status();
    if (stop.stop_requested()) return;
    const bool was_down = !place.member.unreachable().empty();
    if (status.ok()) {
      if (was_down) spdlog::info("the collector at {} answers", address);
      place.member = *std::move(answer);
    } else {
      if (!was_down)
        spdlog::warn("the collector at {} does not answer: {}", address, CauseOf(status));
      std::exchange(lost, {}).request_stop();
      place.channel.reset();
      place.member.clear_partitions();
      place.member.set_unreachable(CauseOf(status));
    }
    place.member.set_address(address);
    place.lost = lost.get_token();
    const bool is_self = place.member.instance() == self.instance();
    if (is_self) holdings_.Amend([&](pb::Member& own) { own.set_address(address); });
    lock.lock();
    peer.place = std::make_shared<Place>(place);
    peer.hangs = absl::IsDeadlineExceeded(status);
    peer.answered_round = is_self ? UINT64_MAX : round;
    changed_.notify_all();
    if (is_self) return;
    changed_.wait_for(lock, stop, 1s, [&] { return round_ > round; });
  }
}

Places Peers::Get() const {
  Places places = {std::make_shared<Place>(Place{holdings_.Describe()})};
  std::set instances = {places[0]->member.instance()};
  const std::lock_guard lock(mutex_);
  for (const Peer& peer : peers_) {
    // One collector may have several addresses.
    if (!peer.place->channel || instances.insert(peer.place->member.instance()).second)
      places.push_back(peer.place);
  }
  return places;
}

void Peers::Refresh() const {
  std::unique_lock lock(mutex_);
  const uint64_t round = ++round_;
  changed_.notify_all();
  changed_.wait_for(lock, 1s, [&] {
    return std::ranges::all_of(
        peers_, [&](const Peer& peer) { return peer.hangs || peer.answered_round >= round; });
  });
}

}  // namespace steptrace
