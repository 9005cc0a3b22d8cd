#include "cli/query_client.h"

#include <grpcpp/channel.h>

#include "cli/caveats_output.h"
#include "cli/terminal.h"
#include "cli/units.h"
#include "query/held_pieces.h"
#include "steptrace/v1/query.grpc.pb.h"
#include "trace/rpc_status.h"
#include "trace/text.h"

namespace steptrace {
namespace {

using Stub = pb::Query::Stub;

absl::Status Call(const Target& target,
                  absl::FunctionRef<absl::Status(Stub&, grpc::ClientContext&)> call,
                  const bool& begun = false) {
  ASSIGN_OR_RETURN(const auto connection, Connection::Open(target, Connection::kQuery));
  Caveats caveats;
  absl::Status status = connection->Try(
      [&](const std::shared_ptr<grpc::Channel>& channel) {
        Stub stub(channel);
        grpc::ClientContext context;
        absl::Status outcome = call(stub, context);
        caveats = Caveats::Of(context);
        return outcome;
      },
      begun);
  TellCaveats(caveats);
  return status;
}

template <typename Request, typename Piece, typename Take>
absl::Status Stream(const Target& target, const Request& request,
                    std::unique_ptr<grpc::ClientReader<Piece>> (Stub::*method)(grpc::ClientContext*,
                                                                               const Request&),
                    Take take) {
  bool begun = false;
  absl::Status taken;
  const absl::Status status = Call(
      target,
      [&](Stub& stub, grpc::ClientContext& context) {
        return TakePieces<Piece>(context, *(stub.*method)(&context, request),
                                 SplitList(target.collector).size() > 1, begun,
                                 [&](Piece& piece) { return taken = take(piece); });
      },
      begun);
  taken.Update(status);
  return taken;
}

template <typename Request, typename Response>
using Method = grpc::Status (Stub::*)(grpc::ClientContext*, const Request&, Response*);

template <typename Request, typename Response>
absl::Status CallInto(const Target& target, const Request& request,
                      Method<Request, Response> method, Response& response) {
  return Call(target, [&](Stub& stub, grpc::ClientContext& context) {
    return FromGrpc((stub.*method)(&context, request, &response));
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
