#include <unistd.h>

#include <thread>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "cli/commands/commands.h"
#include "cli/report_output.h"
#include "cli/table.h"
#include "cli/terminal.h"
#include "cli/units.h"
#include "trace/text.h"

namespace steptrace {
namespace {

using Column = Table::Column;
using Rank = pb::JobHealth::Rank;

Record JobRecord(const pb::JobHealth& job) {
  return Record()
      .Add("job", job.job())
      .Add("state", job.state())
      .Add("summary", job.summary())
      .Add("step", job.step(), job.has_step())
      .Add("period_ns", job.period_ns(), job.has_period_ns())
      .AddJson("culprits", '[' + absl::StrJoin(job.culprits(), ", ") + ']')
      .Add("ranks", RecordsOf(job.ranks(), [](const Rank& rank) {
             return Record()
                 .Add("state", rank.state())
                 .Add("host", rank.host())
                 .Append(HeartbeatRecord(rank.heartbeat()));
           }));
}

// Those in trouble come first, and the first one's stack is shown.
void PrintRanks(const pb::JobHealth& job) {
  constexpr size_t kMostRows = 32;
  std::vector<const Rank*> ranks(job.ranks().pointer_begin(), job.ranks().pointer_end());
  std::stable_partition(ranks.begin(), ranks.end(), [](const Rank* rank) {
    return rank->state() != "running" && rank->state() != "waiting";
  });
  Table table({{"RANK"},
               {"HOST", Column::kLongText, 2},
               {"STATE", Column::kText},
               {"STEP"},
               {"IDLE"},
               {"PHASE", Column::kLongText},
               {"LAST COLLECTIVE", Column::kText, 1},
               {"AT", Column::kLongText, 3}});
  for (const Rank* rank : std::span(ranks).first(std::min(ranks.size(), kMostRows))) {
    const pb::RankHeartbeat& beat = rank->heartbeat();
    const pb::Collective& collective = beat.last_collective();
    table.AddRow({std::to_string(beat.rank()), rank->host(), rank->state(),
                  beat.has_open_step() ? std::to_string(beat.open_step()) : "",
                  HumanDuration(beat.idle_ns()), beat.phase(),
                  collective.kind() +
                      (collective.has_sequence() ? fmt::format(" #{}", collective.sequence()) : ""),
                  beat.stack().substr(0, beat.stack().find('\n'))});
  }
  Print("\n" + table.Render(TerminalWidth()));
  if (ranks.size() > kMostRows)
    Print(
        fmt::format("These are {} of {} ranks. --format json has all.\n", kMostRows, ranks.size()));
  const pb::RankHeartbeat& first = ranks[0]->heartbeat();
  if (job.state() != "stalled" || first.stack().empty()) return;
  Print(fmt::format("\nRank {}, innermost first:\n", first.rank()));
  for (const auto line : absl::StrSplit(first.stack(), '\n'))
    Print("  " + Printable(std::string(line)) + '\n');
}

class TopCommand : public Command {
 public:
  Flags Declare() override {
    Flags flags = {
        JobArgument(*request_.mutable_job()), FormatFlag(format_),
        Switch("--once", "Print once, as it does when the output is not a terminal.", once_)};
    flags[0].use = Flag::kOptional;
    flags[0].help = "Show only this job, and where each of its ranks is.";
    AddTargetFlags(target_, flags);
    return flags;
  }

  absl::Status Run() override {
    const bool live = !once_ && format_ == Format::kTable && isatty(STDOUT_FILENO) != 0;
    for (;; std::this_thread::sleep_for(std::chrono::seconds(2))) {
      ASSIGN_OR_RETURN(const pb::TopResponse response, Ask(target_, request_));
      if (live) Print("\x1B[H\x1B[2J");
      format_ == Format::kTable ? PrintTables(response)
                                : PrintRecords(format_, response.jobs(), JobRecord);
      if (live) Print("\n" + Styled(Style::kDim, "Updated every 2 s. Ctrl-C quits.") + '\n');
      if (!live || std::fflush(stdout) != 0) return absl::OkStatus();
    }
  }

 private:
  void PrintTables(const pb::TopResponse& response) const {
    if (response.jobs().empty())
      return PrintParagraph(request_.job().empty() ? "No job is running."
                                                   : request_.job() + " is not running.");
    if (!request_.job().empty()) {
      PrintParagraph(response.jobs(0).summary());
      return PrintRanks(response.jobs(0));
    }
    Table table({{"JOB", Column::kLongText},
                 {"STATE", Column::kText},
                 {"RANKS"},
                 {"STEP"},
                 {"PERIOD", Column::kNumber, 1},
                 {"FINDING", Column::kLongText}});
    for (const pb::JobHealth& job : response.jobs()) {
      table.AddRow({job.job(), job.state(), std::to_string(job.ranks_size()),
                    job.has_step() ? std::to_string(job.step()) : "",
                    job.has_period_ns() ? HumanDuration(job.period_ns()) : "",
                    job.state() == "healthy" ? "" : job.summary()});
    }
    table.Print();
  }

  pb::TopRequest request_;
  Format format_ = Format::kTable;
  bool once_ = false;
  Target target_;
};

}  // namespace

std::unique_ptr<Command> MakeTopCommand() { return std::make_unique<TopCommand>(); }

}  // namespace steptrace
