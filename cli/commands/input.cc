#include <algorithm>
#include <cmath>

#include "cli/commands/commands.h"
#include "cli/report_output.h"
#include "cli/table.h"
#include "cli/terminal.h"
#include "cli/units.h"

namespace steptrace {
namespace {

Record InputRecord(const pb::InputResponse& input) {
  Record record;
  record.Add("verdict", input.verdict())
      .Add("share", input.share(), input.has_share())
      .Add("steps", input.steps());
  for (const auto& [key, ns] : {std::pair{"mean_period_ns", input.period_ns()},
                                {"mean_input_wait_ns", input.wait_ns()},
                                {"mean_input_copy_ns", input.copy_ns()}}) {
    record.Add(key, std::llround(Share(ns, input.steps()).value_or(0)), input.steps() > 0);
  }
  record.Add("partial", input.partial());
  return record;
}

void PrintInput(const pb::InputResponse& input, const ReportStyle& style) {
  const int shown = style.Shown(input.stages_size());
  if (style.format != Format::kTable) {
    return PrintRecord(style.format,
                       InputRecord(input)
                           .Add("simulated", input.simulated())
                           .Add("stages", RecordsOf(input.stages(), OpRecord, shown)));
  }
  if (!input.has_share()) {
    Print(
        "Unknown: these steps show no data loading. That takes a trace of the host, with the "
        "DataLoader or tf.data iterator in it.\n");
    return;
  }
  std::string verdict = input.verdict();
  std::ranges::replace(verdict, '_', ' ');
  verdict.replace(verdict.rfind(' '), 1, "-");
  const auto mean = [&](double ns) {
    return HumanDuration(ns / static_cast<double>(input.steps()));
  };
  Print(fmt::format(
      "{} is {}: input takes {} of its time.\nOf a mean period of {}, it waits {} for data",
      style.job, Styled(Style::kBold, verdict), Percent(input.share()), mean(input.period_ns()),
      mean(input.wait_ns())));
  Print(input.copy_ns() > 0
            ? fmt::format(" and {} for copies to the device.\n", mean(input.copy_ns()))
            : ".\n");
  if (input.partial()) Print("All these steps are partial, so the figures are incomplete.\n");
  if (shown > 0) {
    Table table({{"SELF"}, {"TOTAL"}, {"CALLS"}, {"STAGE", Table::Column::kLongText}});
    for (int at = 0; at < shown; ++at) {
      const pb::OpRow& stage = input.stages(at);
      table.AddRow({HumanDuration(static_cast<double>(stage.self_ns())),
                    HumanDuration(static_cast<double>(stage.total_ns())), HumanCount(stage.calls()),
                    stage.name()});
    }
    Print("\n");
    table.Print();
  }
  style.PrintFooter(input.stages_size(), input.simulated());
}

}  // namespace

std::unique_ptr<Command> MakeInputCommand() {
  return std::make_unique<ReportCommand<pb::InputResponse>>(PrintInput, 10);
}

}  // namespace steptrace
