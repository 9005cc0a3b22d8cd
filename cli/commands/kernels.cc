#include "cli/commands/commands.h"
#include "cli/query_client.h"
#include "cli/report_command.h"
#include "cli/step_output.h"
#include "cli/table.h"
#include "cli/terminal.h"
#include "cli/units.h"
#include "trace/status.h"

namespace steptrace {
namespace {

constexpr uint32_t kTableRows = 25;

Record KernelRecord(const pb::KernelRow& kernel, bool simulated) {
  const pb::Launch& launch = kernel.launch();
  Record record;
  record.Add("name", kernel.name())
      .Add("calls", kernel.calls())
      .Add("total_ns", kernel.total_ns())
      .Add("kind", KindName(kernel.role()))
      .Add("mangled_name", kernel.mangled_name(), !kernel.mangled_name().empty())
      .Add("grid", launch.grid(), !launch.grid().empty())
      .Add("block", launch.block(), !launch.block().empty())
      .Add("registers", launch.registers(), launch.has_registers())
      .Add("occupancy", launch.occupancy(), launch.has_occupancy())
      .Add("simulated", true, simulated);
  return record;
}

void PrintTable(const pb::KernelsResponse& response, const ReportStyle& style) {
  using Column = Table::Column;
  double all_ns = 0;
  for (const pb::KernelRow& kernel : response.kernels())
    all_ns += static_cast<double>(kernel.total_ns());
  Table table({{"TOTAL"},
               {"SHARE"},
               {"", Column::kBar, 6},
               {"CALLS"},
               {"MEAN", Column::kNumber, 1},
               {"GRID", Column::kNumber, 4},
               {"BLOCK", Column::kNumber, 5},
               {"OCCUPANCY", Column::kNumber, 3},
               {"NAME", Column::kLongText}});
  for (int at = 0; at < style.Shown(response.kernels_size()); ++at) {
    const pb::KernelRow& kernel = response.kernels(at);
    table.AddRow(
        {HumanDuration(static_cast<double>(kernel.total_ns())),
         Percent(Share(kernel.total_ns(), all_ns)),
         Bar(Share(kernel.total_ns(), response.kernels(0).total_ns()).value_or(0), 8),
         HumanCount(kernel.calls()),
         HumanDuration(Share(kernel.total_ns(), kernel.calls()).value_or(0)),
         kernel.launch().grid(), kernel.launch().block(),
         Percent(kernel.launch().has_occupancy() ? std::optional(kernel.launch().occupancy())
                                                 : std::nullopt),
         kernel.name()});
  }
  table.Print();
  style.PrintFooter(response.kernels_size(), response.simulated());
}

class KernelsCommand : public Command {
 public:
  Flags Declare() override {
    return flags_.After({JobArgument(job_),
                         Switch("--copies", "Also list copies and memsets.", copies_),
                         LimitFlag(kTableRows, limit_)});
  }

  absl::Status Run() override {
    pb::KernelsRequest request;
    request.set_job(job_);
    *request.mutable_filter() = flags_.filter;
    request.set_copies(copies_);
    ASSIGN_OR_RETURN(const pb::KernelsResponse response, Ask(flags_.target, request));
    const ReportStyle style = StyleOf(job_, flags_, limit_, kTableRows);
    if (flags_.format != Format::kTable) {
      PrintRecords(
          flags_.format, response.kernels(),
          [&](const pb::KernelRow& kernel) { return KernelRecord(kernel, response.simulated()); },
          style.Shown(response.kernels_size()));
    } else if (response.kernels().empty()) {
      Tell("", fmt::format("No GPU kernel of {} {}.", job_,
                           style.filtered ? "matches" : "was recorded"));
    } else {
      PrintTable(response, style);
    }
    return absl::OkStatus();
  }

 private:
  std::string job_;
  bool copies_ = false;
  std::optional<uint32_t> limit_;
  QueryFlags flags_;
};

}  // namespace

std::unique_ptr<Command> MakeKernelsCommand() { return std::make_unique<KernelsCommand>(); }

}  // namespace steptrace
