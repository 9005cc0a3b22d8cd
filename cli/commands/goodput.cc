#include "cli/commands/commands.h"
#include "cli/report_command.h"
#include "cli/table.h"
#include "cli/terminal.h"
#include "cli/units.h"

namespace steptrace {
namespace {

void PrintGoodput(const pb::GoodputResponse& time, const ReportStyle& style) {
  Record record;
  record.Add("goodput", time.goodput(), time.has_goodput())
      .Add("summary", time.summary())
      .Add("wall_ns", time.wall_ns(), time.has_goodput());
  Table table(
      {{"TIME"}, {"SHARE"}, {"", Table::Column::kBar, 1}, {"WENT TO", Table::Column::kText}});
  for (const auto& [key, words, ns] :
       {std::tuple{"counted_ns", "steps that counted", time.counted_ns()},
        {"repeated_ns", "steps run again or cut short", time.repeated_ns()},
        {"restart_ns", "restarts", time.restart_ns()},
        {"stall_ns", "stalls", time.stall_ns()},
        {"checkpoint_ns", "checkpoints", time.checkpoint_ns()},
        {"evaluation_ns", "evaluation", time.evaluation_ns()},
        {"other_ns", "starting and ending", time.other_ns()}}) {
    record.Add(key, ns, time.has_goodput());
    if (ns > 0)
      table.AddRow({HumanDuration(ns), Percent(Share(ns, time.wall_ns())),
                    Bar(*Share(ns, time.wall_ns()), 20), words});
  }
  record.Add("repeated_steps", time.repeated_steps(), time.has_goodput())
      .Add("simulated", time.simulated());
  if (style.format != Format::kTable) return PrintRecord(style.format, record);
  PrintParagraph(time.summary());
  if (time.has_goodput()) Print("\n" + table.Render(TerminalWidth()));
  style.PrintFooter(0, time.simulated());
}

}  // namespace

std::unique_ptr<Command> MakeGoodputCommand() {
  return std::make_unique<ReportCommand<pb::GoodputResponse>>(PrintGoodput, 0);
}

}  // namespace steptrace
