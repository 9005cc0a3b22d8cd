#include "query/query_service.h"

#include "query/answers.h"
#include "steptrace/v1/query.grpc.pb.h"
#include "trace/status.h"

namespace steptrace {
namespace {

grpc::Status ToGrpc(const absl::Status& status) {
  return {static_cast<grpc::StatusCode>(status.code()), Message(status)};
}

template <typename Response>
grpc::Status Reply(absl::StatusOr<Response> answer, Response* response) {
  if (answer.ok()) response->Swap(&*answer);
  return ToGrpc(answer.status());
}

class QueryService : public pb::Query::Service {
 public:
  explicit QueryService(const Store& store) : store_(store) {}

  grpc::Status Jobs(grpc::ServerContext* /*context*/, const pb::JobsRequest* request,
                    pb::JobsResponse* response) override {
    return Reply(AnswerJobs(store_.Read(), *request), response);
  }

  grpc::Status Steps(grpc::ServerContext* /*context*/, const pb::StepsRequest* request,
                     grpc::ServerWriter<pb::StepsResponse>* writer) override {
    return ToGrpc(AnswerSteps(store_.Read(), *request, [&](const pb::StepsResponse& page) {
      return writer->Write(page) ? absl::OkStatus() : absl::CancelledError("the client is gone");
    }));
  }

  grpc::Status Kernels(grpc::ServerContext* /*context*/, const pb::KernelsRequest* request,
                       pb::KernelsResponse* response) override {
    return Reply(AnswerKernels(store_.Read(), *request), response);
  }

  grpc::Status Status(grpc::ServerContext* /*context*/, const pb::StatusRequest* /*request*/,
                      pb::StatusResponse* response) override {
    return Reply(AnswerStatus(store_), response);
  }

 private:
  const Store& store_;
};

}  // namespace

std::shared_ptr<grpc::Service> MakeQueryService(const Store& store) {
  return std::make_shared<QueryService>(store);
}

}  // namespace steptrace
