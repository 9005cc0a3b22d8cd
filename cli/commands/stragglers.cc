#include "cli/commands/commands.h"
#include "cli/report_output.h"
#include "cli/table.h"
#include "cli/terminal.h"
#include "cli/units.h"

namespace steptrace {
namespace {

using Response = pb::StragglersResponse;
using Column = Table::Column;

Record StragglerRecord(const Response::Straggler& rank) {
  return Record()
      .Add("rank", rank.rank())
      .Add("host", rank.host(), !rank.host().empty())
      .Add("device", rank.device(), !rank.device().empty())
      .Add("cause", rank.cause())
      .Add("lateness", rank.lateness())
      .Add("first_step", rank.first_step())
      .Add("last_step", rank.last_step())
      .Add("late_steps", rank.late_steps())
      .Add("steps", rank.steps())
      .Add("whole_host", rank.whole_host());
}

Record RankRecord(const Response::Rank& rank) {
  return Record()
      .Add("rank", rank.rank())
      .Add("stage", rank.stage())
      .Add("wait_ns", rank.wait_ns())
      .Add("lateness", rank.lateness());
}

Record TransferRecord(const Response::Transfer& transfer) {
  return Record()
      .Add("kind", transfer.kind())
      .Add("group", transfer.group(), !transfer.group().empty())
      .Add("ranks", transfer.ranks())
      .Add("bytes", transfer.bytes(), transfer.has_bytes())
      .Add("calls", transfer.calls())
      .Add("transfer_ns", transfer.transfer_ns())
      .Add("bus_bytes_per_second", transfer.bus_bytes_per_second(),
           transfer.has_bus_bytes_per_second());
}

void PrintHeat(const Response& response) {
  static constexpr std::array kShades = {"·", "░", "▒", "▓", "█"};
  const bool folded = response.heat_size() < response.ranks_size();
  const size_t room = std::max<size_t>(TerminalWidth().value_or(120), 50) - 36;
  Table table(
      {{"RANK"},
       {"EXTRA WAIT"},
       {"MEAN LATE"},
       {fmt::format("STEPS {}-{}", response.first_step(), response.last_step()), Column::kBar}});
  for (int at = 0; at < response.heat_size(); ++at) {
    const Response::HeatRow& row = response.heat(at);
    const auto& cells = row.lateness();
    const int fold = static_cast<int>((cells.size() + room - 1) / room);
    std::string shades;
    for (int cell = 0; cell < cells.size(); cell += fold) {
      const float late = *std::max_element(cells.begin() + cell,
                                           cells.begin() + std::min(cell + fold, cells.size()));
      shades += kShades[(late >= 0.05F) + (late >= 0.1F) + (late >= 0.2F) + (late >= 0.4F)];
    }
    table.AddRow({folded ? fmt::format("{}-{}", row.first_rank(), row.last_rank())
                         : std::to_string(row.first_rank()),
                  folded ? "" : HumanDuration(response.ranks(at).wait_ns()),
                  folded ? "" : Percent(response.ranks(at).lateness()), shades});
  }
  Print("\n" + table.Render(TerminalWidth()));
  PrintParagraph(fmt::format("Late by ░ 5%  ▒ 10%  ▓ 20%  █ 40% of a step{}",
                             folded ? ", for the latest rank of each row."
                                    : ". The wait is beyond that of the rank that waits least, and "
                                      "both are means over all these steps."));
  if (response.sampled())
    PrintParagraph(fmt::format("A sample of {} was examined. A narrower --steps examines all.",
                               Counted(response.steps(), "step")));
}

void PrintTables(const Response& response, const ReportStyle& style) {
  PrintParagraph(response.summary());
  Table named({{"RANK"},
               {"HOST", Column::kLongText},
               {"DEVICE", Column::kText, 1},
               {"CAUSE", Column::kText},
               {"LATE BY"},
               {"STEPS"},
               {"LATE IN"}});
  for (int at = 0; at < style.Shown(response.stragglers_size()); ++at) {
    const Response::Straggler& rank = response.stragglers(at);
    named.AddRow({std::to_string(rank.rank()), rank.host(), rank.device(), rank.cause(),
                  Percent(rank.lateness()),
                  fmt::format("{}-{}", rank.first_step(), rank.last_step()),
                  fmt::format("{} of {}", rank.late_steps(), rank.steps())});
  }
  if (!response.stragglers().empty()) Print("\n" + named.Render(TerminalWidth()));
  style.PrintFooter(response.stragglers_size(), false);
  if (response.ranks_size() > 1) PrintHeat(response);
  Table transfers({{"COLLECTIVE", Column::kText},
                   {"GROUP", Column::kLongText, 1},
                   {"RANKS"},
                   {"SIZE"},
                   {"CALLS"},
                   {"TRANSFER"},
                   {"BUS BANDWIDTH"}});
  for (int at = 0; at < style.Shown(response.transfers_size()); ++at) {
    const Response::Transfer& row = response.transfers(at);
    transfers.AddRow({row.kind(), row.group(), std::to_string(row.ranks()),
                      row.has_bytes() ? HumanBytes(row.bytes()) : "", std::to_string(row.calls()),
                      HumanDuration(row.transfer_ns()),
                      row.has_bus_bytes_per_second()
                          ? fmt::format("{:.3g} GB/s", row.bus_bytes_per_second() / 1e9)
                          : ""});
  }
  if (!response.transfers().empty()) Print("\n" + transfers.Render(TerminalWidth()));
  style.PrintFooter(response.transfers_size(), response.simulated());
}

void PrintStragglers(const Response& response, const ReportStyle& style) {
  if (style.format == Format::kTable) return PrintTables(response, style);
  if (style.format == Format::kCsv)
    return PrintRecords(style.format, response.stragglers(), StragglerRecord);
  PrintRecord(style.format,
              Record()
                  .Add("verdict", response.verdict())
                  .Add("summary", response.summary())
                  .Add("stragglers", RecordsOf(response.stragglers(), StragglerRecord))
                  .Add(response.on_gpus() ? "lost_gpu_hours" : "lost_rank_hours",
                       response.lost_hours(), !response.stragglers().empty())
                  .Add("slow_stage", response.slow_stage(), response.has_slow_stage())
                  .Add("network", response.network())
                  .Add("rotates", response.rotates())
                  .Add("steps", response.steps())
                  .Add("sampled", response.sampled())
                  .Add("ranks", RecordsOf(response.ranks(), RankRecord))
                  .Add("collectives", RecordsOf(response.transfers(), TransferRecord))
                  .Add("simulated", response.simulated()));
}

}  // namespace

std::unique_ptr<Command> MakeStragglersCommand() {
  return std::make_unique<ReportCommand<Response>>(PrintStragglers, 10);
}

}  // namespace steptrace
