#include "cli/run/agent_client.h"

#include <grpcpp/channel.h>
#include <sys/stat.h>

#include "agent/live/agent_service.h"
#include "steptrace/v1/agent.grpc.pb.h"
#include "steptrace/v1/ingest.grpc.pb.h"
#include "trace/rpc_status.h"

namespace steptrace {
namespace {

using namespace std::chrono_literals;

template <typename Request, typename Response>
absl::StatusOr<Response> Call(const std::filesystem::path& socket,
                              std::chrono::nanoseconds patience, const Request& request,
                              grpc::Status (pb::Agent::Stub::*method)(grpc::ClientContext*,
                                                                      const Request&, Response*)) {
  const std::string path = socket.string() + kServiceSocketSuffix;
  struct stat file = {};
  if (stat(path.c_str(), &file) != 0) return SystemError(path);
  if (file.st_uid != 0 && file.st_uid != geteuid())
    return Error(Code::kPermissionDenied, "{} is another user's", path);
  grpc::ClientContext context;
  context.set_deadline(DeadlineIn(patience));
  Response response;
  RETURN_IF_ERROR(FromGrpc(
      (*pb::Agent::NewStub(OpenChannel("unix:" + path)).*method)(&context, request, &response)));
  return response;
}

}  // namespace

absl::StatusOr<pb::DescribeResponse> DescribeAgent(const std::filesystem::path& socket) {
  return Call(socket, 1s, pb::DescribeRequest(), &pb::Agent::Stub::Describe);
}

absl::StatusOr<pb::DrainResponse> DrainAgent(const std::filesystem::path& socket,
                                             const pb::DrainRequest& request) {
  return Call(socket, std::chrono::nanoseconds(request.patience_ns()) + 1s, request,
              &pb::Agent::Stub::Drain);
}

absl::StatusOr<JobScope> TryCollector(const Target& target) {
  ASSIGN_OR_RETURN(const auto connection, Connection::Open(target, Connection::kIngest));
  JobScope jobs;
  RETURN_IF_ERROR(connection->Try([&](const std::shared_ptr<grpc::Channel>& channel) {
    grpc::ClientContext context;
    context.set_deadline(DeadlineIn(1s));
    const auto stub = pb::Ingest::NewStub(channel);
    const auto stream = stub->Upload(&context);
    pb::UploadResponse response;
    stream->Write({});
    const bool answered = stream->Read(&response);
    if (answered) context.TryCancel();
    absl::Status status = FromGrpc(stream->Finish());
    if (!answered && !absl::IsResourceExhausted(status)) return status;
    for (const auto& [key, value] : context.GetServerInitialMetadata()) {
      if (key == "steptrace-job-prefix-bin") jobs.prefixes.emplace_back(value.data(), value.size());
    }
    return absl::OkStatus();
  }));
  return jobs;
}

}  // namespace steptrace
