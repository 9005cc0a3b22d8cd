#include <filesystem>

#include "cli/commands/commands.h"
#include "cli/report_output.h"
#include "cli/table.h"
#include "cli/terminal.h"
#include "cli/units.h"

namespace steptrace {
namespace {

void PrintIncidents(const pb::IncidentsResponse& response, const ReportStyle& style) {
  const int shown = style.Shown(response.incidents_size());
  if (style.format != Format::kTable)
    return PrintRecords(style.format, response.incidents(), IncidentRecord, shown);
  if (shown == 0)
    return Print(fmt::format("No incident of {} {}.\n", style.job,
                             style.filtered ? "matches the filter" : "was recorded"));
  using Column = Table::Column;
  Table table({{"KIND", Column::kText},
               {"STEP"},
               {"RANK"},
               {"DEVICE", Column::kText, 1},
               {"TIMES"},
               {"WHERE", Column::kLongText, 2},
               {"MESSAGE", Column::kParagraph}});
  for (int at = 0; at < shown; ++at) {
    const pb::IncidentRow& row = response.incidents(at);
    table.AddRow({row.incident().kind(), row.has_step() ? std::to_string(row.step()) : "",
                  row.has_rank() ? std::to_string(row.rank()) : "", row.device(),
                  row.count() > 1 ? HumanCount(row.count()) : "",
                  std::filesystem::path(row.path()).filename().string() +
                      (row.line() > 0 ? fmt::format(":{}", row.line()) : ""),
                  row.incident().message()});
  }
  table.Print();
  style.PrintFooter(response.incidents_size(), false);
}

}  // namespace

std::unique_ptr<Command> MakeIncidentsCommand() {
  return std::make_unique<ReportCommand<pb::IncidentsResponse>>(PrintIncidents, 50);
}

}  // namespace steptrace
