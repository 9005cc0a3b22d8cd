#include "collector/admin_service.h"

#include <spdlog/spdlog.h>

#include "access/rpc_gate.h"
#include "steptrace/v1/ingest.grpc.pb.h"
#include "trace/pause.h"
#include "trace/rpc_status.h"
#include "trace/text.h"

namespace steptrace {
namespace {

using namespace std::chrono_literals;

class AdminService : public pb::Admin::Service {
 public:
  AdminService(Store& store, Committer& committer, const Gate& gate)
      : store_(store), committer_(committer), gate_(gate) {}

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
    const uint64_t before = store_.StoredBytes();
    RETURN_IF_ERROR(committer_.Run([&](Applier& applier) { return applier.Delete(job); }));
    spdlog::info("deleted job {}, as {} asked", job, context.peer());

    const uint64_t number = store_.readers().next_number();
    for (int waits = 0; waits < 1000 && store_.readers().AnyBefore(number); ++waits)
      std::this_thread::sleep_for(10ms);
    absl::Status status;
    if (store_.readers().AnyBefore(number))
      status = absl::AbortedError("a query or a backup still reads it");
    std::stop_source cancel;
    const std::jthread watch([&](const std::stop_token& stop) {
      while (Pause(100ms, stop) && !context.IsCancelled()) continue;
      cancel.request_stop();
    });
    status.Update(store_.Reclaim({job, 0.01}, cancel.get_token()));
    response.set_warning(ValidUtf8(Message(status)));
    response.set_freed_bytes(before - std::min(before, store_.StoredBytes()));
    return absl::OkStatus();
  }

  Store& store_;
  Committer& committer_;
  const Gate& gate_;
};

}  // namespace

std::shared_ptr<grpc::Service> MakeAdminService(Store& store, Committer& committer,
                                                const Gate& gate) {
  return std::make_shared<AdminService>(store, committer, gate);
}

}  // namespace steptrace
