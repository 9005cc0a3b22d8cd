#include "cli/query_client.h"

#include <grpcpp/channel.h>

#include "cli/terminal.h"
#include "cli/units.h"
#include "steptrace/v1/query.grpc.pb.h"
#include "trace/rpc_status.h"
#include "trace/text.h"

namespace steptrace {
namespace {

using Stub = pb::Query::Stub;

absl::Status Call(const Target& target,
                  absl::FunctionRef<grpc::Status(Stub&, grpc::ClientContext&)> call) {
  ASSIGN_OR_RETURN(const auto connection, Connection::Open(target, Connection::kQuery));
  const std::unique_ptr<Stub> stub = pb::Query::NewStub(connection->channel());
  grpc::ClientContext context;
  const absl::Status status = FromGrpc(call(*stub, context));
  const auto& trailers = context.GetServerTrailingMetadata();
  // Once, for those that ask again and again.
  static bool warned = false;
  if (const auto expired = trailers.find("steptrace-expired-steps");
      expired != trailers.end() && !std::exchange(warned, true)) {
    const auto count = ParseInteger({expired->second.data(), expired->second.size()});
    Tell("warning",
         fmt::format("the oldest steps have expired, and are left out: {}, counting each rank's",
                     HumanCount(count.value_or(0))));
  }
  return connection->Explain(status);
}

template <typename Request, typename Piece, typename Take>
absl::Status Stream(const Target& target, const Request& request,
                    std::unique_ptr<grpc::ClientReader<Piece>> (Stub::*method)(grpc::ClientContext*,
                                                                               const Request&),
                    Take take) {
  absl::Status taken;
  const absl::Status status = Call(target, [&](Stub& stub, grpc::ClientContext& context) {
    const auto reader = (stub.*method)(&context, request);
    for (Piece piece; reader->Read(&piece);) {
      if (taken.ok()) taken = take(piece);
      if (!taken.ok()) context.TryCancel();
    }
    return reader->Finish();
  });
  taken.Update(status);
  return taken;
}

template <typename Request, typename Response>
using Method = grpc::Status (Stub::*)(grpc::ClientContext*, const Request&, Response*);

template <typename Request, typename Response>
absl::Status CallInto(const Target& target, const Request& request,
                      Method<Request, Response> method, Response& response) {
  return Call(target, [&](Stub& stub, grpc::ClientContext& context) {
    return (stub.*method)(&context, request, &response);
  });
}

template <typename Request, typename Response>
absl::StatusOr<Response> CallOnce(const Target& target, const Request& request,
                                  Method<Request, Response> method) {
  Response response;
  RETURN_IF_ERROR(CallInto(target, request, method, response));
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
                 absl::FunctionRef<void(pb::StepRow&)> take, pb::Cursor* cursor) {
  return Stream(target, request, &Stub::Steps, [&](pb::StepsResponse& page) {
    for (pb::StepRow& row : *page.mutable_rows()) take(row);
    if (cursor != nullptr) cursor->Swap(page.mutable_cursor());
    return absl::OkStatus();
  });
}

absl::Status Ask(const Target& target, const pb::ReportRequest& request,
                 pb::OverviewResponse& response) {
  return CallInto(target, request, &Stub::Overview, response);
}

absl::Status Ask(const Target& target, const pb::ReportRequest& request,
                 pb::OpsResponse& response) {
  return CallInto(target, request, &Stub::Ops, response);
}

absl::Status Ask(const Target& target, const pb::ReportRequest& request,
                 pb::InputResponse& response) {
  return CallInto(target, request, &Stub::Input, response);
}

absl::Status Ask(const Target& target, const pb::ReportRequest& request,
                 pb::MemoryResponse& response) {
  return CallInto(target, request, &Stub::Memory, response);
}

absl::Status Ask(const Target& target, const pb::ReportRequest& request,
                 pb::PlacementResponse& response) {
  return CallInto(target, request, &Stub::Placement, response);
}

absl::Status Ask(const Target& target, const pb::ReportRequest& request,
                 pb::IncidentsResponse& response) {
  return CallInto(target, request, &Stub::Incidents, response);
}

absl::Status Ask(const Target& target, const pb::ExportRequest& request,
                 absl::FunctionRef<absl::Status(std::string_view)> take) {
  uint64_t expired = 0;
  RETURN_IF_ERROR(Stream(target, request, &Stub::Export, [&](const pb::ExportResponse& piece) {
    expired = piece.expired_events();
    return take(piece.text());
  }));
  if (expired > 0)
    Tell("warning", fmt::format("up to {} of these steps have expired", Counted(expired, "event")));
  return absl::OkStatus();
}

absl::Status Ask(const Target& target, const pb::BackupRequest& request,
                 absl::FunctionRef<absl::Status(std::string_view)> take) {
  return Stream(target, request, &Stub::Backup,
                [&](const pb::BackupResponse& piece) { return take(piece.data()); });
}

absl::StatusOr<pb::VerifyResponse> Ask(const Target& target, const pb::VerifyRequest& request) {
  return CallOnce(target, request, &Stub::Verify);
}

absl::Status Ask(const Target& target, const pb::ReportRequest& request,
                 pb::StragglersResponse& response) {
  return CallInto(target, request, &Stub::Stragglers, response);
}

absl::Status Ask(const Target& target, const pb::ReportRequest& request,
                 pb::WhyResponse& response) {
  return CallInto(target, request, &Stub::Why, response);
}

absl::Status Ask(const Target& target, const pb::ReportRequest& request,
                 pb::GoodputResponse& response) {
  return CallInto(target, request, &Stub::Goodput, response);
}

absl::StatusOr<pb::Comparison> Ask(const Target& target, const pb::DiffRequest& request) {
  return CallOnce(target, request, &Stub::Diff);
}

absl::StatusOr<pb::TopResponse> Ask(const Target& target, const pb::TopRequest& request) {
  return CallOnce(target, request, &Stub::Top);
}

}  // namespace steptrace
