#include "cluster/peer_service.h"

#include "access/rpc_gate.h"
#include "query/inquiries.h"
#include "steptrace/v1/cluster.grpc.pb.h"
#include "trace/rpc_status.h"

namespace steptrace {
namespace {

using Context = grpc::ServerContext;

absl::StatusOr<pb::ReadResponse> ReadPage(const Snapshot& store, const Partitions& partitions,
                                          const pb::ReadRequest& request) {
  const size_t most_bytes = std::clamp<size_t>(request.most_bytes(), 1, size_t{8} << 20);
  pb::ReadResponse page;
  size_t bytes = 0;
  const absl::Status status = store.ForEachEntry(
      {request.first(), request.after()}, [&](std::string_view key, std::string_view value) {
        if (bytes >= most_bytes) {
          page.set_next(key.data(), key.size());
          return absl::OutOfRangeError("");
        }
        const std::optional<uint32_t> partition = PartitionOfKey(key, partitions.count);
        if (!partition || !partitions.numbers.contains(*partition)) return absl::OkStatus();
        page.add_keys(key.data(), key.size());
        page.add_values(value.data(), value.size());
        bytes += key.size() + value.size();
        return absl::OkStatus();
      });
  if (!absl::IsOutOfRange(status)) RETURN_IF_ERROR(status);
  return page;
}

class PeerService : public pb::Peer::Service {
 public:
  PeerService(const Holdings& holdings, const Shards& shards, const Gate& gate)
      : holdings_(holdings), shards_(shards), gate_(gate), inquiries_(gate) {}

  grpc::Status Describe(Context* context, const pb::DescribePeerRequest* /*request*/,
                        pb::Member* response) override {
    const absl::Status admitted = gate_.Admit(CallerOf(*context), Role::kPeer).status();
    if (admitted.ok()) *response = holdings_.Describe();
    return ToGrpc(admitted);
  }

  grpc::Status Await(Context* context, const pb::AwaitRequest* request,
                     pb::AwaitResponse* response) override {
    const absl::Status admitted = gate_.Admit(CallerOf(*context), Role::kPeer).status();
    if (admitted.ok())
      *response = holdings_.Verdicts(*request, Holdings::Clock::now() + kVerdictPatience);
    return ToGrpc(admitted);
  }

  grpc::Status Read(Context* context,
                    grpc::ServerReaderWriter<pb::ReadResponse, pb::ReadRequest>* stream) override {
    return inquiries_.Serve(*context, Role::kPeer, [&](Inquiry& inquiry) {
      if (!inquiry.relay) return absl::InvalidArgumentError("the call names no partitions");
      const auto& numbers = inquiry.relay->partitions();
      const Partitions partitions = {holdings_.count(), {numbers.begin(), numbers.end()}};
      return shards_.AskAll(inquiry, [&](const Source& source) {
        for (pb::ReadRequest request; stream->Read(&request);) {
          ASSIGN_OR_RETURN(const pb::ReadResponse page,
                           ReadPage(*source.here, partitions, request));
          if (!stream->Write(page)) break;
        }
        return absl::OkStatus();
      });
    });
  }

 private:
  const Holdings& holdings_;
  const Shards& shards_;
  const Gate& gate_;
  Inquiries inquiries_;
};

}  // namespace

std::shared_ptr<grpc::Service> MakePeerService(const Holdings& holdings, const Shards& shards,
                                               const Gate& gate) {
  return std::make_shared<PeerService>(holdings, shards, gate);
}

}  // namespace steptrace
