#include "collector/admin_service.h"

#include <spdlog/spdlog.h>

#include <thread>
#include "access/rpc_gate.h"
#include "steptrace/v1/ingest.grpc.pb.h"
#include "trace/pause.h"
#include "trace/rpc_status.h"
#include "trace/text.h"
#include "trace/vocabulary.h"

namespace steptrace {
namespace {

using namespace std::chrono_literals;

class AdminService : public pb::Admin::Service {
 public:
  AdminService(Intake& intake, const Gate& gate) : intake_(intake), gate_(gate) {}

  grpc::Status Delete(grpc::ServerContext* context, const pb::DeleteRequest* request,
                      pb::DeleteResponse* response) override {
    return ToGrpc(DeleteJob(*context, request->job(), *response));
  }

 private:
  absl::Status DeleteJob(const grpc::ServerContext& context, const std::string& job,
                         pb::DeleteResponse& response) {
    ASSIGN_OR_RETURN(const JobScope jobs, gate_.Admit(CallerOf(context), Role::kAdmin));
    RETURN_IF_ERROR(CheckJobName(job));
    if (!jobs.Covers(job)) return Error(Code::kPermissionDenied, "{} is not the caller's job", job);
    std::stop_source cancel;
    const std::jthread watch([&](const std::stop_token& stop) {
      while (Pause(100ms, stop) && !context.IsCancelled()) continue;
      cancel.request_stop();
    });
    ASSIGN_OR_RETURN(response, intake_.Delete(job, cancel.get_token()));
    spdlog::info("deleted job {}, as {} asked", job, context.peer());
    return absl::OkStatus();
  }

  Intake& intake_;
  const Gate& gate_;
};

}  // namespace

std::shared_ptr<grpc::Service> MakeAdminService(Intake& intake, const Gate& gate) {
  return std::make_shared<AdminService>(intake, gate);
}

}  // namespace steptrace
