#include "cli/commands/commands.h"
#include "cli/query_client.h"
#include "cli/shared_flags.h"
#include "cli/step_output.h"
#include "cli/table.h"
#include "cli/terminal.h"
#include "cli/units.h"
#include "trace/status.h"

namespace steptrace {
namespace {

constexpr uint32_t kTableRows = 25;

Record KernelRecord(const pb::KernelRow& kernel, bool simulated) {
  Record record;
  record.Add("name", kernel.name())
      .Add("calls", kernel.calls())
      .Add("total_ns", kernel.total_ns())
      .Add("kind", KindName(kernel.role()))
      .Add("simulated", true, simulated);
  return record;
}

void PrintTable(const pb::KernelsResponse& response, int shown) {
  using Column = Table::Column;
  double all_ns = 0;
  for (const pb::KernelRow& kernel : response.kernels())
    all_ns += static_cast<double>(kernel.total_ns());
  Table table({{"TOTAL"},
               {"SHARE"},
               {"", Column::kBar, 2},
               {"CALLS"},
               {"MEAN", Column::kNumber, 1},
               {"NAME", Column::kLongText}});
  for (int at = 0; at < shown; ++at) {
    const pb::KernelRow& kernel = response.kernels(at);
    table.AddRow({HumanDuration(static_cast<double>(kernel.total_ns())),
                  Percent(Share(kernel.total_ns(), all_ns)),
                  Bar(Share(kernel.total_ns(), response.kernels(0).total_ns()).value_or(0), 8),
                  HumanCount(kernel.calls()),
                  HumanDuration(Share(kernel.total_ns(), kernel.calls()).value_or(0)),
                  kernel.name()});
  }
  table.Print();
  if (shown < response.kernels_size()) {
    Print(Styled(Style::kDim, fmt::format("These are the top {} of {}. --limit 0 shows all.", shown,
                                          response.kernels_size())) +
          '\n');
  }
  if (response.simulated()) PrintSimulatedNotice();
}

class KernelsCommand : public Command {
 public:
  Flags Declare() override {
    return flags_.After(
        {JobArgument(job_),
         Switch("--copies", "Also list copies and memsets.", copies_),
         {"--limit", "N", "Only the top N, or all for 0. A table has 25 by default.",
          Into(limit_, ParseCount)}});
  }

  absl::Status Run() override {
    pb::KernelsRequest request;
    request.set_job(job_);
    *request.mutable_filter() = flags_.filter;
    request.set_copies(copies_);
    ASSIGN_OR_RETURN(pb::KernelsResponse response, Ask(flags_.target, request));
    const auto limit =
        static_cast<int>(limit_.value_or(flags_.format == Format::kTable ? kTableRows : 0));
    const int all = response.kernels_size();
    const int shown = limit == 0 ? all : std::min(limit, all);
    if (flags_.format != Format::kTable) {
      response.mutable_kernels()->DeleteSubrange(shown, all - shown);
      PrintRecords(flags_.format, response.kernels(), [&](const pb::KernelRow& kernel) {
        return KernelRecord(kernel, response.simulated());
      });
    } else if (all == 0) {
      Tell("", fmt::format("No GPU kernel of {} {}.", job_,
                           flags_.filter.ByteSizeLong() > 0 ? "matches" : "was recorded"));
    } else {
      PrintTable(response, shown);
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
