#include <cstdlib>
#include <set>

#include "absl/cleanup/cleanup.h"
#include "cli/commands/commands.h"
#include "cli/importing.h"
#include "cli/report_output.h"
#include "cli/terminal.h"

namespace steptrace {
namespace {

class QuickReportCommand : public Command {
 public:
  Flags Declare() override {
    Flags flags = importing_.Declare();
    flags.push_back(FormatFlag(format_));
    return flags;
  }

  absl::Status Run() override {
    std::error_code ignored;
    Target store = {.data = std::filesystem::temp_directory_path(ignored) / "steptrace-XXXXXX",
                    .temporary = true};
    if (mkdtemp(store.data.data()) == nullptr) return SystemError("cannot make a temporary folder");
    const absl::Cleanup remove = [&] { std::filesystem::remove_all(store.data, ignored); };
    RETURN_IF_ERROR(importing_.Run(store));

    std::set<std::string> jobs;
    for (const ImportResult& result : importing_.results()) {
      if (WasRead(result)) jobs.insert(result.job);
    }
    RecordPrinter printer(format_, OverviewRecord({}, ""));
    for (const std::string& job : jobs) {
      pb::ReportRequest request;
      request.set_job(job);
      pb::OverviewResponse overview;
      RETURN_IF_ERROR(Ask(store, request, overview));
      if (format_ != Format::kTable) {
        printer.Print(OverviewRecord(overview, job));
        continue;
      }
      if (job != *jobs.begin()) Print("\n\n");
      PrintOverview(overview, {job, format_, 0});
    }
    if (format_ != Format::kTable) printer.Finish();
    return importing_.Outcome();
  }

 private:
  Importing importing_;
  Format format_ = Format::kTable;
};

}  // namespace

std::unique_ptr<Command> MakeReportCommand() { return std::make_unique<QuickReportCommand>(); }

}  // namespace steptrace
