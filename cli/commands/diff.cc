#include <re2/re2.h>

#include "cli/commands/commands.h"
#include "cli/comparison_output.h"
#include "cli/terminal.h"
#include "cli/units.h"

namespace steptrace {
namespace {

// A job's own name may hold a colon.
absl::StatusOr<pb::ReportRequest> ParseSide(const std::string& text) {
  static const RE2 with_steps(R"((.+):(\d+|\d+-\d*|-\d+))");
  pb::ReportRequest side;
  std::string steps;
  if (!RE2::FullMatch(text, with_steps, side.mutable_job(), &steps)) side.set_job(text);
  RETURN_IF_ERROR(CheckJobName(side.job()));
  if (!steps.empty()) RETURN_IF_ERROR(TakeSteps(steps, *side.mutable_filter()));
  return side;
}

class DiffCommand : public Command {
 public:
  Flags Declare() override {
    return flags_.After({
        {"before", "JOB[:A-B]", "The job, or its steps, to compare with.",
         Into(*request_.mutable_before(), ParseSide), Flag::kRequired},
        {"after", "JOB[:C-D]", "The job, or its steps, to judge.",
         Into(*request_.mutable_after(), ParseSide), Flag::kRequired},
        {"--fail-above", "PERCENT", "Exit with 3 if the second's steps take this much longer.",
         Into(fail_above_, ParsePercent)},
        LimitFlag(5, limit_),
    });
  }

  absl::Status Run() override {
    for (pb::ReportRequest* side : {request_.mutable_before(), request_.mutable_after()}) {
      pb::Filter filter = flags_.filter;
      filter.MergeFrom(side->filter());
      *side->mutable_filter() = filter;
    }
    ASSIGN_OR_RETURN(const pb::Comparison comparison, Ask(flags_.target, request_));
    const ReportStyle style = StyleOf("", flags_, limit_, 5);
    if (flags_.format == Format::kTable) {
      PrintParagraph(comparison.summary());
      PrintComparison(comparison, style);
      style.PrintFooter(0, comparison.simulated());
    } else {
      PrintRecord(flags_.format, Record()
                                     .Add("summary", comparison.summary())
                                     .Append(ComparisonRecord(comparison))
                                     .Add("simulated", comparison.simulated()));
    }
    if (!fail_above_ || comparison.change() <= *fail_above_) return absl::OkStatus();
    return Error(Code::kOutOfRange, "steps take {:.1f}% longer, which is above {:g}%",
                 100 * comparison.change(), 100 * *fail_above_);
  }

 private:
  pb::DiffRequest request_;
  std::optional<double> fail_above_;
  std::optional<uint32_t> limit_;
  QueryFlags flags_;
};

}  // namespace

std::unique_ptr<Command> MakeDiffCommand() { return std::make_unique<DiffCommand>(); }

}  // namespace steptrace
