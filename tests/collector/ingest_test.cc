// The Ingest service over real gRPC on loopback.
#include <grpcpp/grpcpp.h>

#include <array>

#include "agent/simulation/simulator.h"
#include "agent/uplink.h"
#include "cli/channel.h"
#include "cli/rpc_server.h"
#include "collector/collector.h"
#include "query/answers.h"
#include "steptrace/v1/ingest.grpc.pb.h"
#include "tests/support/traces.h"

namespace steptrace {
namespace {

class IngestTest : public testing::Test {
 protected:
  IngestTest() { StartServer(); }

  void StartServer() {
    server_ = Must(RpcServer::Start(collector_->services(), {address_}));
    address_.port = server_->port();
  }

  const Gate gate_;
  TempFolder folder_;
  std::unique_ptr<Store> store_ = Must(Store::Open(folder_.path(), {.min_free_bytes = 0}));
  std::unique_ptr<Collector> collector_ =
      Must(Collector::Start(*store_, gate_, {RollingOptions()}));
  Address address_ = {"127.0.0.1", 0, true};
  std::unique_ptr<RpcServer> server_;
};

TEST_F(IngestTest, EachBatchGetsOneReceiptThoughTheConnectionBreaks) {
  const Simulator simulator({.ranks = 12, .steps = 3, .end_ns = NowNs()});
  Uplink uplink(OpenChannels(address_.ToString()), {});
  std::vector<size_t> answered;
  uint64_t events = 0;
  for (size_t index = 0; index < simulator.captures(); ++index) {
    pb::Batch batch = EncodeCapture(simulator.MakeCapture(index)).at(0);
    events += batch.capture().size().events();
    Must(uplink.Send(std::move(batch), [&, index](const pb::Receipt& receipt) {
      if (IsAccepted(receipt)) answered.push_back(index);
    }));
    if (index % 5 != 4) continue;
    server_.reset();
    StartServer();
  }
  Must(uplink.Drain());
  EXPECT_THAT(answered, testing::ElementsAre(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11));
  const pb::JobRow job = Must(AnswerJobs(store_->Read(), {})).jobs().at(0);
  EXPECT_EQ(job.events(), events);
  EXPECT_EQ(job.sums().steps(), 36);
  EXPECT_TRUE(job.simulated());
}

TEST_F(IngestTest, ABatchPastTheLimitsIsRefusedInItsPlaceAndBlocksNothing) {
  const pb::Batch sound =
      EncodeCapture(Simulator({.ranks = 1, .steps = 1, .end_ns = NowNs()}).MakeCapture(0)).at(0);
  std::vector<pb::Batch> batches(3, sound);
  batches[0].add_chunks()->mutable_data()->resize(17 << 20);
  for (int part = 0; part < 1'500'000; ++part) batches[1].add_findings();
  Uplink uplink(OpenChannels(address_.ToString()), {});
  std::vector<std::string> messages;
  for (pb::Batch& batch : batches) {
    Must(uplink.Send(std::move(batch), [&](const pb::Receipt& receipt) {
      messages.push_back(IsAccepted(receipt) ? "stored" : receipt.message());
    }));
  }
  Must(uplink.Drain());
  const auto refused = testing::HasSubstr("passes the limit");
  EXPECT_THAT(messages, testing::ElementsAre(refused, refused, "stored"));
}

TEST_F(IngestTest, TheBudgetShrinksAsAgentsJoin) {
  const auto stub = pb::Ingest::NewStub(OpenChannel(address_.ToString()));
  std::array<grpc::ClientContext, 64> contexts;
  std::vector<std::unique_ptr<grpc::ClientReaderWriter<pb::UploadRequest, pb::UploadResponse>>>
      streams;
  std::vector<uint64_t> budgets;
  for (grpc::ClientContext& context : contexts) {
    pb::UploadResponse response;
    ASSERT_TRUE(streams.emplace_back(stub->Upload(&context))->Write({}));
    ASSERT_TRUE(streams.back()->Read(&response));
    budgets.push_back(response.budget_bytes());
  }
  EXPECT_EQ(budgets.front(), 4U << 20);
  EXPECT_EQ(budgets.back() * contexts.size(), 32U << 20);
  for (const auto& stream : streams) {
    stream->WritesDone();
    EXPECT_TRUE(stream->Finish().ok());
  }
}

}  // namespace
}  // namespace steptrace
