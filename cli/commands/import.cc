#include <array>
#include <map>

#include "cli/commands/commands.h"
#include "cli/importing.h"
#include "cli/shared_flags.h"
#include "cli/terminal.h"
#include "cli/units.h"
#include "trace/status.h"

namespace steptrace {
namespace {

Record ResultRecord(const ImportResult& result) {
  static constexpr auto kOutcomes = std::to_array({"stored", "duplicate", "skipped", "failed"});
  const bool read = WasRead(result);
  Record record;
  record.Add("path", result.file != nullptr ? result.file->path.string() : "")
      .Add("outcome", kOutcomes[result.outcome])
      .Add("job", result.job, read)
      .Add("steps", result.steps, read)
      .Add("events", result.events, read)
      .Add("message", result.message, !result.message.empty());
  return record;
}

void PrintSummary(std::span<const ImportResult> results, const std::string& target_flag) {
  struct Tally {
    uint64_t stored = 0, duplicates = 0, steps = 0, events = 0, findings = 0;
  };
  std::map<std::string, Tally> jobs;
  for (const ImportResult& result : results) {
    if (result.outcome == ImportResult::kDuplicate) ++jobs[result.job].duplicates;
    if (result.outcome != ImportResult::kStored) continue;
    Tally& tally = jobs[result.job];
    ++tally.stored;
    tally.findings += result.findings;
    tally.steps += result.steps;
    tally.events += result.events;
  }
  for (const auto& [job, tally] : jobs) {
    std::string line = job + ":";
    if (tally.stored > 0) {
      line += fmt::format(" stored {} with {}", Counted(tally.stored, "file"),
                          Counted(tally.steps, "step record"));
      if (tally.events > 0) line += " and " + Counted(tally.events, "event");
      if (tally.findings > 0) line += " and " + Counted(tally.findings, "other fact");
      line += '.';
    }
    if (tally.duplicates > 0)
      line += fmt::format(" {} already stored.", Counted(tally.duplicates, "file"));
    Print(line + '\n');
  }
  if (!jobs.empty()) TellNextCommand(jobs.begin()->first, target_flag);
}

class ImportCommand : public Command {
 public:
  Flags Declare() override {
    Flags flags = importing_.Declare();
    flags.push_back(FormatFlag(format_));
    AddTargetFlags(target_, flags);
    return flags;
  }

  absl::Status Run() override {
    RETURN_IF_ERROR(importing_.Run(target_));
    if (format_ == Format::kTable) {
      PrintSummary(importing_.results(), target_.Flag());
    } else {
      PrintRecords(format_, importing_.results(), ResultRecord);
    }
    return importing_.Outcome();
  }

 private:
  Importing importing_;
  Format format_ = Format::kTable;
  Target target_;
};

}  // namespace

std::unique_ptr<Command> MakeImportCommand() { return std::make_unique<ImportCommand>(); }

}  // namespace steptrace
