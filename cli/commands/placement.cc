#include "cli/commands/commands.h"
#include "cli/report_output.h"
#include "cli/table.h"
#include "cli/terminal.h"
#include "cli/units.h"

namespace steptrace {
namespace {

Record PlacementRecord(const pb::DevicePlacement& device) {
  Record record;
  record.Add("device", device.device())
      .Add("ops", device.ops_size())
      .Add("model", device.model(), !device.model().empty())
      .Add("names", std::vector<std::string>(device.ops().begin(), device.ops().end()));
  return record;
}

void PrintPlacement(const pb::PlacementResponse& placement, const ReportStyle& style) {
  if (style.format != Format::kTable)
    return PrintRecords(style.format, placement.devices(), PlacementRecord);
  if (placement.devices().empty())
    return Tell("", style.filtered
                        ? fmt::format("No op of {} matches the filter.", style.job)
                        : fmt::format("Nothing says where the ops of {} ran.", style.job));
  using Column = Table::Column;
  Table table({{"DEVICE", Column::kText},
               {"MODEL", Column::kLongText, 1},
               {"OPS"},
               {"NAMES", Column::kLongText}});
  for (const pb::DevicePlacement& device : placement.devices()) {
    table.AddRow({device.device(), device.model(), HumanCount(device.ops_size()),
                  device.ops().empty() ? "(got no work)" : device.ops(0)});
    const int shown = style.Shown(device.ops_size());
    for (int at = 1; at < shown; ++at) table.AddRow({"", "", "", device.ops(at)});
    if (shown < device.ops_size())
      table.AddRow(
          {"", "", "", fmt::format("({} more: --limit 0)", HumanCount(device.ops_size() - shown))});
  }
  table.Print();
  style.PrintFooter(0, placement.simulated());
}

}  // namespace

std::unique_ptr<Command> MakePlacementCommand() {
  return std::make_unique<ReportCommand<pb::PlacementResponse>>(PrintPlacement, 12);
}

}  // namespace steptrace
