#include <algorithm>
#include <limits>

#include "cli/commands/commands.h"
#include "cli/query_client.h"
#include "cli/shared_flags.h"
#include "cli/step_output.h"
#include "cli/terminal.h"
#include "cli/timeline_drawing.h"
#include "trace/status.h"
#include "trace/text.h"

namespace steptrace {
namespace {

constexpr uint32_t kRanksDrawn = 8;

absl::StatusOr<int64_t> ParseStep(const std::string& text) {
  if (const std::optional<int64_t> number = ParseInteger(text)) return *number;
  return Error(Code::kInvalidArgument, "\"{}\" is not a step number", text);
}

class StepCommand : public Command {
 public:
  Flags Declare() override {
    Flags flags = flags_.After(
        {JobArgument(job_),
         {"step", "N", "The step's number.", Into(number_, ParseStep), Flag::kRequired}});
    std::erase_if(flags, [](const Flag& flag) { return flag.name == "--steps"; });
    return flags;
  }

  absl::Status Run() override {
    pb::StepsRequest request;
    request.set_job(job_);
    *request.mutable_filter() = flags_.filter;
    request.mutable_filter()->set_first_step(number_);
    request.mutable_filter()->set_last_step(number_);
    request.set_by_rank(true);
    const bool table = flags_.format == Format::kTable;
    if (flags_.format != Format::kCsv)
      request.set_timelines(table ? kRanksDrawn : std::numeric_limits<uint32_t>::max());
    StepPrinter printer(flags_.format, job_);
    std::vector<pb::StepRow> rows;
    bool found = false;
    RETURN_IF_ERROR(Ask(flags_.target, request, [&](pb::StepRow& row) {
      found = true;
      table ? rows.push_back(std::move(row)) : printer.Print(row);
    }));
    if (!found) {
      return Error(
          Code::kNotFound, "{} has no step {}{}. `steptrace steps {}` lists those that it has",
          job_, number_, flags_.filter.ByteSizeLong() > 0 ? " that matches" : "", ShellWord(job_));
    }
    table ? PrintTable(rows) : printer.Finish();
    return absl::OkStatus();
  }

 private:
  static void PrintTable(std::span<const pb::StepRow> rows) {
    PrintStepTable(rows);
    const std::string drawing = DrawTimelines(rows, TerminalWidth().value_or(120));
    if (std::ranges::any_of(rows, [](const pb::StepRow& row) { return row.step().summary_only(); }))
      Print(Styled(Style::kDim,
                   "The job ran with --detail sampled, and rows that were not sampled have no "
                   "timeline.") +
            '\n');
    if (std::ranges::any_of(rows, &pb::StepRow::events_expired)) {
      PrintParagraph(
          drawing.empty()
              ? "Its events have expired, so it has no timeline. Its figures are whole."
              : "Some of its events have expired, and are not drawn. Its figures are whole.");
    }
    if (drawing.empty()) return;
    Print('\n' + drawing);
    if (rows.size() > kRanksDrawn) {
      Print(Styled(Style::kDim,
                   fmt::format("The first {} of {} rows are drawn. --rank chooses others.",
                               kRanksDrawn, rows.size())) +
            '\n');
    }
  }

  std::string job_;
  int64_t number_ = 0;
  QueryFlags flags_;
};

}  // namespace

std::unique_ptr<Command> MakeStepCommand() { return std::make_unique<StepCommand>(); }

}  // namespace steptrace
