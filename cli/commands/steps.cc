#include <algorithm>
#include <map>

#include "cli/commands/commands.h"
#include "cli/follow.h"
#include "cli/query_client.h"
#include "cli/shared_flags.h"
#include "cli/step_output.h"
#include "cli/terminal.h"
#include "cli/units.h"
#include "trace/flaws.h"
#include "trace/status.h"

namespace steptrace {
namespace {

constexpr uint32_t kTableRows = 200;
constexpr uint32_t kFollowRows = 20;

// A sparkline of the period of each whole step's slowest rank.
void PrintTrend(std::span<const pb::StepRow> rows) {
  std::map<std::pair<uint32_t, int64_t>, int64_t> periods;
  for (const pb::StepRow& row : rows) {
    if (IsPartial(row.step()) || TimedSteps(row.step()) == 0) continue;
    int64_t& period = periods[{row.attempt(), row.step().number()}];
    period = std::max(period, TrainingNs(row.step()));
  }
  if (periods.size() < 3) return;
  std::vector<int64_t> values;
  values.reserve(periods.size());
  for (const auto& entry : periods) values.push_back(entry.second);
  Print(fmt::format("\nPeriod {} {} to {}\n", Styled(Style::kCyan, Sparkline(values, 40)),
                    HumanDuration(std::ranges::min(values)),
                    HumanDuration(std::ranges::max(values))));
}

class StepsCommand : public Command {
 public:
  Flags Declare() override {
    return flags_.After({
        JobArgument(job_),
        {.name = "--slowest",
         .value = "N",
         .help = "Only the N longest, longest first.",
         .take = Into(slowest_, ParsePositive),
         .rival = "--limit"},
        {.name = "--limit",
         .value = "N",
         .help = "Only the latest N rows, or all for 0. A table has 200 by default.",
         .take = Into(limit_, ParseCount),
         .rival = "--slowest"},
        Switch(
            "--follow",
            "Start with the latest 20 rows, and print each new one. JSON is then an object a line.",
            follow_),
    });
  }

  absl::Status Run() override {
    pb::StepsRequest request;
    request.set_job(job_);
    *request.mutable_filter() = flags_.filter;
    if (follow_) {
      if (slowest_)
        return absl::InvalidArgumentError("--follow and --slowest cannot be used together");
      if (limit_ != 0U) request.set_latest(limit_.value_or(kFollowRows));
      return FollowSteps(flags_, request);
    }
    if (slowest_) request.set_slowest(*slowest_);
    if (flags_.format == Format::kTable) return PrintTable(request);
    if (limit_ > 0U) request.set_latest(*limit_);
    StepPrinter printer(flags_.format, job_);
    RETURN_IF_ERROR(
        Ask(flags_.target, request, [&](const pb::StepRow& row) { printer.Print(row); }));
    printer.Finish();
    return absl::OkStatus();
  }

 private:
  absl::Status PrintTable(pb::StepsRequest& request) const {
    const uint32_t limit = slowest_ ? 0 : limit_.value_or(kTableRows);
    // One more shows whether there are more.
    if (limit > 0) request.set_latest(limit + 1);
    std::vector<pb::StepRow> rows;
    RETURN_IF_ERROR(
        Ask(flags_.target, request, [&](pb::StepRow& row) { rows.push_back(std::move(row)); }));
    if (rows.empty()) {
      Tell("", fmt::format("No step of {} matches.", job_));
      return absl::OkStatus();
    }
    const bool shortened = limit > 0 && rows.size() > limit;
    if (shortened) rows.erase(rows.begin());
    if (!slowest_) SortByStep(rows);
    PrintStepTable(rows);
    if (!slowest_) PrintTrend(rows);
    if (shortened) {
      Print(Styled(Style::kDim,
                   fmt::format("These are the latest {} rows. --limit 0 shows all.", limit)) +
            '\n');
    }
    return absl::OkStatus();
  }

  std::string job_;
  std::optional<uint32_t> slowest_;
  std::optional<uint32_t> limit_;
  bool follow_ = false;
  QueryFlags flags_;
};

}  // namespace

std::unique_ptr<Command> MakeStepsCommand() { return std::make_unique<StepsCommand>(); }

}  // namespace steptrace
