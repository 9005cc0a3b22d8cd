#include <grpcpp/channel.h>
#include <unistd.h>

#include <iostream>

#include "cli/commands/commands.h"
#include "cli/query_client.h"
#include "cli/shared_flags.h"
#include "cli/terminal.h"
#include "cli/units.h"
#include "steptrace/v1/ingest.grpc.pb.h"
#include "trace/rpc_status.h"

namespace steptrace {
namespace {

class DeleteCommand : public Command {
 public:
  Flags Declare() override {
    Flags flags = {JobArgument(job_), Switch("--yes", "Do not ask.", yes_)};
    AddTargetFlags(target_, flags);
    return flags;
  }

  absl::Status Run() override {
    // This names the nearest jobs if there is none such. One that is damaged can still be deleted.
    pb::StepsRequest none;
    none.set_job(job_);
    none.set_latest(0);
    if (absl::Status found = Ask(target_, none, [](pb::StepRow&) {});
        !found.ok() && !absl::IsDataLoss(found))
      return found;
    if (!yes_) RETURN_IF_ERROR(Confirm());

    ASSIGN_OR_RETURN(const auto connection, Connection::Open(target_, Connection::kIngest));
    pb::DeleteRequest request;
    request.set_job(job_);
    pb::DeleteResponse response;
    bool asked = false;
    RETURN_IF_ERROR(connection->Try([&](const std::shared_ptr<grpc::Channel>& channel) {
      grpc::ClientContext context;
      const absl::Status status =
          FromGrpc(pb::Admin::NewStub(channel)->Delete(&context, request, &response));
      // The last collector may have done it before it failed.
      return std::exchange(asked, true) && absl::IsNotFound(status) ? absl::OkStatus() : status;
    }));
    PrintParagraph(fmt::format(
        "Deleted {}. {}", job_,
        response.has_freed_bytes()
            ? fmt::format("The store is {} smaller.", HumanBytes(response.freed_bytes()))
            : "Each replica frees its space as it reads that in the log."));
    if (!response.warning().empty())
      Tell("warning", "its space is not yet free: " + response.warning());
    return absl::OkStatus();
  }

 private:
  absl::Status Confirm() const {
    std::string size;
    const pb::JobsResponse all = Ask(target_, pb::JobsRequest()).value_or(pb::JobsResponse());
    for (const pb::JobRow& job : all.jobs()) {
      if (job.job() != job_) continue;
      size =
          fmt::format(" It has {} and {}, and its last data came {}.", Counted(job.ranks(), "rank"),
                      Counted(job.steps(), "step"), Ago(job.last_arrival_ns()));
    }
    fmt::print(stderr, "Delete {} for good?{} [y/N] ", job_, size);
    std::string answer;
    std::getline(std::cin, answer);
    if (isatty(STDIN_FILENO) == 0) std::fputc('\n', stderr);
    if (answer == "y" || answer == "Y" || answer == "yes") return absl::OkStatus();
    return absl::AbortedError("nothing was deleted. Answer y, or add --yes");
  }

  std::string job_;
  bool yes_ = false;
  Target target_;
};

}  // namespace

std::unique_ptr<Command> MakeDeleteCommand() { return std::make_unique<DeleteCommand>(); }

}  // namespace steptrace
