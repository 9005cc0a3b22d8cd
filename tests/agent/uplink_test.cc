#include "agent/uplink.h"

#include <grpcpp/grpcpp.h>

#include <atomic>

#include "steptrace/v1/ingest.grpc.pb.h"
#include "tests/support/traces.h"

namespace steptrace {
namespace {

// It greets every stream, and breaks the first few that bring a batch.
class Breaking : public pb::Ingest::Service {
 public:
  explicit Breaking(int breaks) : breaks_(breaks) {}

  grpc::Status Upload(
      grpc::ServerContext* /*context*/,
      grpc::ServerReaderWriter<pb::UploadResponse, pb::UploadRequest>* stream) override {
    for (pb::UploadRequest request; stream->Read(&request);) {
      if (!request.batches().empty() && breaks_-- > 0) return {grpc::UNAVAILABLE, "broken"};
      pb::UploadResponse response;
      for (int at = 0; at < request.batches_size(); ++at)
        response.add_receipts()->set_outcome(pb::Receipt::OUTCOME_STORED);
      stream->Write(response);
    }
    return grpc::Status::OK;
  }

 private:
  std::atomic<int> breaks_;
};

absl::Status SendToThree(int breaks) {
  Breaking service(breaks);
  int port = 0;
  const auto server = grpc::ServerBuilder()
                          .AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port)
                          .RegisterService(&service)
                          .BuildAndStart();
  const auto channel =
      grpc::CreateChannel(fmt::format("127.0.0.1:{}", port), grpc::InsecureChannelCredentials());
  Uplink uplink(Channels(3, channel), {.patience = std::chrono::seconds(0)});
  RETURN_IF_ERROR(uplink.Drain());
  RETURN_IF_ERROR(uplink.Send({}, [](const pb::Receipt&) {}));
  return uplink.Drain();
}

// Noticing that one is frozen takes all of its patience.
TEST(Uplink, TriesEveryCollectorBeforeItGivesUp) {
  EXPECT_EQ(SendToThree(2), absl::OkStatus());
  EXPECT_EQ(SendToThree(3), absl::UnavailableError("broken"));
}

}  // namespace
}  // namespace steptrace
