// Reads keys and values from other collectors' stores.
#pragma once

#include "cluster/routing.h"
#include "steptrace/v1/cluster.grpc.pb.h"

namespace steptrace {

// One view of the partitions of one leg. Not thread-safe.
class PeerReader {
 public:
  PeerReader(const Leg& leg, const Inquiry& inquiry);
  ~PeerReader();

  // The visitor may scan too.
  absl::Status Scan(const KeyRange& keys, uint32_t page_bytes, Elsewhere::Visitor visit);
  // From any thread.
  void Cancel() const { call_.context().TryCancel(); }

 private:
  pb::Peer::Stub stub_;
  PeerCall call_;
  std::unique_ptr<grpc::ClientReaderWriter<pb::ReadRequest, pb::ReadResponse>> stream_;
  absl::Status failure_;
};

// For the few questions that span shards. Each partition is read in one view. Not thread-safe.
class OtherStores : public Elsewhere {
 public:
  // `partitions` are those that are not read here.
  OtherStores(const Peers& peers, const Inquiry& inquiry, PartitionSet partitions)
      : peers_(peers), inquiry_(inquiry), partitions_(std::move(partitions)) {}

  absl::Status Scan(uint32_t partition, const KeyRange& keys, Visitor visit) override;
  absl::Status ScanAll(const KeyRange& keys, Visitor visit) override;

  // What Scan may have lacked, and what ScanAll did.
  const Caveats& lag() const { return lag_; }
  const Caveats& unreached() const { return unreached_; }

 private:
  const Peers& peers_;
  const Inquiry& inquiry_;
  const PartitionSet partitions_;
  Caveats lag_;
  Caveats unreached_;
  std::map<uint32_t, std::unique_ptr<PeerReader>> readers_;
};

}  // namespace steptrace
