#include "cli/commands/commands.h"
#include "cli/query_client.h"
#include "cli/shared_flags.h"
#include "cli/terminal.h"
#include "cli/units.h"
#include "storage/store.h"
#include "trace/status.h"

namespace steptrace {
namespace {

void PrintAnswer(Format format, const pb::VerifyResponse& answer) {
  const std::vector<std::string> problems(answer.problems().begin(), answer.problems().end());
  if (format != Format::kTable) {
    return PrintRecord(format, Record()
                                   .Add("jobs", answer.jobs())
                                   .Add("blocks", answer.blocks())
                                   .Add("events", answer.events())
                                   .Add("steps", answer.steps())
                                   .Add("recomputed_steps", answer.recomputed_steps())
                                   .Add("problem_count", answer.problem_count())
                                   .Add("problems", problems));
  }
  for (const std::string& problem : problems) PrintParagraph(problem);
  PrintParagraph(fmt::format(
      "Checked {}, with {} in {}, and {}. The figures of {} were worked out again from their "
      "events.{}",
      Counted(answer.jobs(), "job"), Counted(answer.events(), "event"),
      Counted(answer.blocks(), "block"), Counted(answer.steps(), "step"),
      Counted(answer.recomputed_steps(), "step"), problems.empty() ? " All is sound." : ""));
}

class VerifyCommand : public Command {
 public:
  Flags Declare() override {
    Flags flags = {
        JobArgument(job_), FormatFlag(format_),
        Switch("--salvage",
               "With --data, first give up what follows any damage in the store's log.", salvage_)};
    flags[0].use = Flag::kOptional;
    flags[0].help = "Only this job.";
    AddTargetFlags(target_, flags);
    return flags;
  }

  absl::Status Run() override {
    if (salvage_) RETURN_IF_ERROR(Salvage());
    pb::VerifyRequest request;
    request.set_job(job_);
    ASSIGN_OR_RETURN(const pb::VerifyResponse answer, Ask(target_, request));
    PrintAnswer(format_, answer);
    if (answer.problem_count() == 0) return absl::OkStatus();
    return Error(Code::kDataLoss, "found {}. Restore a backup, or delete the damaged jobs",
                 Counted(answer.problem_count(), "problem"));
  }

 private:
  absl::Status Salvage() const {
    if (target_.data.empty())
      return absl::InvalidArgumentError("--salvage needs --data, with the collector stopped");
    if (!absl::IsDataLoss(Store::Open(target_.data, {.read_only = true}).status())) {
      Tell("", "The log is not damaged, so there is nothing to salvage.");
      return absl::OkStatus();
    }
    ASSIGN_OR_RETURN(const std::filesystem::path copies, Store::Salvage(target_.data));
    Tell("warning", fmt::format("what followed the damage is lost. The damaged log is in {}",
                                copies.string()));
    return absl::OkStatus();
  }

  std::string job_;
  Format format_ = Format::kTable;
  bool salvage_ = false;
  Target target_;
};

}  // namespace

std::unique_ptr<Command> MakeVerifyCommand() { return std::make_unique<VerifyCommand>(); }

}  // namespace steptrace
