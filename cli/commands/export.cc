#include "cli/commands/commands.h"
#include "cli/output_file.h"
#include "cli/query_client.h"
#include "cli/shared_flags.h"
#include "trace/status.h"

namespace steptrace {
namespace {

absl::StatusOr<bool> IsChart(const std::string& text) {
  if (text == "chrome" || text == "timelines-chart") return text != "chrome";
  return Error(Code::kInvalidArgument, "\"{}\" is not chrome or timelines-chart", text);
}

class ExportCommand : public Command {
 public:
  Flags Declare() override {
    return flags_.After({
        {.name = "--output",
         .value = "FILE",
         .help = "Gzipped if it ends in .gz, and standard output for -.",
         .take = Into(output_),
         .use = Flag::kRequired,
         .letter = "-o"},
        {"--format", "chrome|timelines-chart", "Chrome JSON, for Perfetto, by default.",
         Into(chart_, IsChart)},
    });
  }

  absl::Status Run() override {
    pb::ExportRequest request = flags_.Request();
    request.set_timelines_chart(chart_);
    ASSIGN_OR_RETURN(const auto file, OutputFile::Open(output_));
    RETURN_IF_ERROR(Ask(flags_.query.target, request,
                        [&](std::string_view text) { return file->Write(text); }));
    return file->Finish();
  }

 private:
  ExportFlags flags_;
  std::string output_;
  bool chart_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeExportCommand() { return std::make_unique<ExportCommand>(); }

}  // namespace steptrace
