#include <algorithm>

#include "analysis/verdict.h"
#include "cli/commands/commands.h"
#include "cli/report_output.h"
#include "cli/table.h"
#include "cli/terminal.h"
#include "cli/units.h"
#include "trace/text.h"

namespace steptrace {
namespace {

using Holders = google::protobuf::RepeatedPtrField<pb::Holder>;

Record StepRecord(const pb::MemoryResponse::OfStep& step) {
  Record record;
  record.Add("attempt", step.attempt())
      .Add("step", step.step())
      .Add("device", step.device())
      .Add("peak_allocated_bytes", step.peak_allocated_bytes(), step.has_peak_allocated_bytes())
      .Add("peak_reserved_bytes", step.peak_reserved_bytes(), step.has_peak_reserved_bytes())
      .Add("peak_used_bytes", step.peak_used_bytes(), step.has_peak_used_bytes());
  return record;
}

void PrintHolders(const std::string& title, const Holders& holders, int64_t whole, int64_t other,
                  const ReportStyle& style) {
  Table table({{"SIZE"}, {"SHARE"}, {"COUNT"}, {title, Table::Column::kLongText}});
  for (int at = 0; at < style.Shown(holders.size()); ++at) {
    const pb::Holder& holder = holders[at];
    table.AddRow({HumanBytes(holder.bytes()), Percent(Share(holder.bytes(), whole)),
                  holder.count() > 0 ? HumanCount(holder.count()) : "", holder.name()});
  }
  if (other > 0)
    table.AddRow({HumanBytes(other), Percent(Share(other, whole)), "",
                  "(from before the trace, or beyond the largest 100)"});
  table.Print();
  style.PrintFooter(holders.size(), false);
}

void PrintSteps(const pb::MemoryResponse& memory, const std::string& device) {
  std::vector<int64_t> peaks;
  std::vector<int64_t> numbers;
  for (const pb::MemoryResponse::OfStep& step : memory.steps()) {
    if (step.device() != device) continue;
    peaks.push_back(step.has_peak_allocated_bytes()  ? step.peak_allocated_bytes()
                    : step.has_peak_reserved_bytes() ? step.peak_reserved_bytes()
                                                     : step.peak_used_bytes());
    numbers.push_back(step.step());
  }
  if (peaks.size() < 2) return;
  Print(fmt::format("Steps {} to {}: {} {} to {}\n", numbers.front(), numbers.back(),
                    Sparkline(peaks, 55), HumanBytes(peaks.front()), HumanBytes(peaks.back())));
}

void PrintMemory(const pb::MemoryResponse& memory, const ReportStyle& style) {
  if (style.format == Format::kCsv)
    return PrintRecords(style.format, memory.devices(), DeviceMemoryRecord);
  if (style.format == Format::kJson) {
    return PrintRecord(style.format,
                       Record()
                           .Add("devices", RecordsOf(memory.devices(), DeviceMemoryRecord))
                           .Add("steps", RecordsOf(memory.steps(), StepRecord))
                           .Add("simulated", memory.simulated()));
  }
  if (memory.devices().empty()) {
    return Tell(
        "",
        fmt::format("No memory level of {} was recorded in these steps. PyTorch records it with "
                    "profile_memory=True, TensorFlow 1 with show_memory, and a running job with "
                    "steptrace.memory().",
                    style.job));
  }
  bool printed = false;
  for (const pb::DeviceMemory& device : memory.devices()) {
    if (device.has_growth_bytes_per_step()) PrintParagraph(GrowthInWords(device));
    printed = printed || device.has_growth_bytes_per_step();
  }
  for (const pb::DeviceMemory& device : memory.devices()) {
    if (std::exchange(printed, true)) Print("\n");
    Print(fmt::format("{}: {}\n", Styled(Style::kBold, device.device()), DescribeMemory(device)));
    if (device.has_step())
      Print(fmt::format("The peak is in step {}{}.\n", device.step(),
                        device.has_rank() ? fmt::format(" of rank {}", device.rank()) : ""));
    PrintSteps(memory, device.device());
    for (const pb::DeviceMemory::Net& net : device.nets()) {
      Print(fmt::format("{}: {} bytes\n", Printable(net.name()), HumanCount(net.planned_bytes())));
    }
    if (device.has_alive())
      PrintHolders("ALIVE AT THE PEAK, BY MAKER", device.alive().holders(), device.alive().bytes(),
                   device.alive().other_bytes(), style);
    if (!device.layers().empty())
      PrintHolders("LAYER", device.layers(), device.planned_bytes(), 0, style);
  }
  style.PrintFooter(0, memory.simulated());
}

}  // namespace

std::unique_ptr<Command> MakeMemoryCommand() {
  return std::make_unique<ReportCommand<pb::MemoryResponse>>(PrintMemory, 10);
}

}  // namespace steptrace
