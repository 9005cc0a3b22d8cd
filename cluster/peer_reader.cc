#include "cluster/peer_reader.h"

#include "trace/rpc_status.h"

namespace steptrace {
namespace {

// A query often stops after the first few keys.
constexpr uint32_t kQueryPageBytes = 256 << 10;

Search OfOthers() {
  return {.accepts = [](const Place& place, const auto&) { return place.channel != nullptr; }};
}

}  // namespace

PeerReader::PeerReader(const Leg& leg, const Inquiry& inquiry)
    : stub_(leg.place->channel), call_(leg, inquiry), stream_(stub_.Read(&call_.context())) {}

PeerReader::~PeerReader() {
  if (!failure_.ok()) return;
  Cancel();
  stream_->Finish();
}

absl::Status PeerReader::Scan(const KeyRange& keys, uint32_t page_bytes, Elsewhere::Visitor visit) {
  pb::ReadRequest request;
  request.set_first(keys.first);
  request.set_after(keys.after);
  request.set_most_bytes(page_bytes);
  for (pb::ReadResponse page; !request.first().empty(); request.set_first(page.next())) {
    RETURN_IF_ERROR(failure_);
    if (!stream_->Write(request) || !stream_->Read(&page)) {
      failure_ = FromGrpc(stream_->Finish());
      failure_.Update(absl::UnavailableError("the collector ended the call"));
      return failure_;
    }
    for (int at = 0; at < std::min(page.keys_size(), page.values_size()); ++at)
      RETURN_IF_ERROR(visit(page.keys(at), page.values(at)));
  }
  return absl::OkStatus();
}

absl::Status OtherStores::Scan(uint32_t partition, const KeyRange& keys, Visitor visit) {
  std::unique_ptr<PeerReader>& reader = readers_[partition];
  if (!reader) {
    RETURN_IF_ERROR(Cover(peers_, {partition}, OfOthers(), [&](const Leg& leg) {
      auto trial = std::make_unique<PeerReader>(leg, inquiry_);
      RETURN_IF_ERROR(trial->Scan({keys.first, keys.first}, 0, visit));
      reader = std::move(trial);
      if (leg.may_lag) lag_.lacking.insert(leg.place->member.address() + " may be behind the log");
      return absl::OkStatus();
    }));
  }
  return reader->Scan(keys, kQueryPageBytes, visit);
}

absl::Status OtherStores::ScanAll(const KeyRange& keys, Visitor visit) {
  std::mutex mutex;
  absl::Status visited;
  const absl::Status covered = Cover(peers_, partitions_, OfOthers(), [&](const Leg& leg) {
    std::vector<std::pair<std::string, std::string>> entries;
    RETURN_IF_ERROR(
        PeerReader(leg, inquiry_).Scan(keys, kQueryPageBytes, [&](auto key, auto value) {
          entries.emplace_back(key, value);
          return absl::OkStatus();
        }));
    const std::lock_guard lock(mutex);
    for (const auto& [key, value] : entries) visited.Update(visit(key, value));
    return absl::OkStatus();
  });
  if (!covered.ok()) unreached_.lacking.insert(Message(covered));
  return visited;
}

}  // namespace steptrace
