#include "cli/commands/commands.h"
#include "cli/report_output.h"
#include "cli/table.h"
#include "cli/terminal.h"
#include "cli/units.h"

namespace steptrace {
namespace {

void PrintOps(const pb::OpsResponse& response, const ReportStyle& style) {
  const int shown = style.Shown(response.ops_size());
  if (style.format != Format::kTable)
    return PrintRecords(style.format, response.ops(), OpRecord, shown);
  if (shown == 0)
    return Tell("", fmt::format("No op of {} was recorded in these steps.", style.job));
  using Column = Table::Column;
  Table table({{"TOTAL"},
               {"", Column::kBar, 4},
               {"SELF"},
               {"DEVICE"},
               {"SELF DEVICE", Column::kNumber, 2},
               {"CALLS"},
               {"CATEGORY", Column::kLongText, 3},
               {"NAME", Column::kLongText}});
  const auto time = [](uint64_t ns, bool known) {
    return known ? HumanDuration(static_cast<double>(ns)) : "";
  };
  for (int at = 0; at < shown; ++at) {
    const pb::OpRow& op = response.ops(at);
    // The last part tells packages' categories apart.
    const std::string category = op.category().substr(op.category().rfind('/') + 1);
    table.AddRow({time(op.total_ns(), true),
                  Bar(Share(op.total_ns(), response.ops(0).total_ns()).value_or(0), 8),
                  time(op.self_ns(), true), time(op.device_ns(), op.device_ns() > 0),
                  time(op.self_device_ns(), op.self_device_ns() > 0), HumanCount(op.calls()),
                  category, op.name()});
  }
  table.Print();
  style.PrintFooter(response.ops_size(), response.simulated());
}

}  // namespace

std::unique_ptr<Command> MakeOpsCommand() {
  return std::make_unique<ReportCommand<pb::OpsResponse>>(PrintOps, 25);
}

}  // namespace steptrace
