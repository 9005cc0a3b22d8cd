#include "cli/query_client.h"

#include <grpcpp/channel.h>

#include "steptrace/v1/query.grpc.pb.h"
#include "trace/status.h"

namespace steptrace {
namespace {

using Stub = pb::Query::Stub;

absl::Status Call(const Target& target,
                  absl::FunctionRef<grpc::Status(Stub&, grpc::ClientContext&)> call) {
  ASSIGN_OR_RETURN(const auto connection, Connection::Open(target, Connection::kQuery));
  const std::unique_ptr<Stub> stub = pb::Query::NewStub(connection->channel());
  grpc::ClientContext context;
  const grpc::Status status = call(*stub, context);
  return connection->Explain({static_cast<Code>(status.error_code()), status.error_message()});
}

template <typename Request, typename Response>
absl::StatusOr<Response> CallOnce(const Target& target, const Request& request,
                                  grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                                               Response*)) {
  Response response;
  RETURN_IF_ERROR(Call(target, [&](Stub& stub, grpc::ClientContext& context) {
    return (stub.*method)(&context, request, &response);
  }));
  return response;
}

}  // namespace

absl::StatusOr<pb::JobsResponse> Ask(const Target& target, const pb::JobsRequest& request) {
  return CallOnce(target, request, &Stub::Jobs);
}

absl::StatusOr<pb::KernelsResponse> Ask(const Target& target, const pb::KernelsRequest& request) {
  return CallOnce(target, request, &Stub::Kernels);
}

absl::StatusOr<pb::StatusResponse> Ask(const Target& target, const pb::StatusRequest& request) {
  return CallOnce(target, request, &Stub::Status);
}

absl::Status Ask(const Target& target, const pb::StepsRequest& request,
                 absl::FunctionRef<void(pb::StepRow&)> take) {
  return Call(target, [&](Stub& stub, grpc::ClientContext& context) {
    const auto reader = stub.Steps(&context, request);
    for (pb::StepsResponse page; reader->Read(&page);) {
      for (pb::StepRow& row : *page.mutable_rows()) take(row);
    }
    return reader->Finish();
  });
}

}  // namespace steptrace
