#include <algorithm>
#include <map>

#include "agent/importer.h"
#include "cli/commands/commands.h"
#include "cli/progress_bar.h"
#include "cli/shared_flags.h"
#include "cli/terminal.h"
#include "cli/units.h"
#include "trace/flaws.h"
#include "trace/status.h"

namespace steptrace {
namespace {

bool WasRead(const ImportResult& result) {
  return result.outcome == ImportResult::kStored || result.outcome == ImportResult::kDuplicate;
}

void Warn(const ImportResult& result) {
  const std::string path = result.file->path.string();
  if (!result.message.empty()) {
    const char* label = WasRead(result)                            ? "warning"
                        : result.outcome == ImportResult::kSkipped ? "skipped"
                                                                   : "error";
    Tell(label, fmt::format("{}: {}", path, result.message));
  }
  for (const pb::FlawCount& flaw : result.capture.flaws()) {
    // Nearly every profile with a schedule ends in one, and `steps` points it out.
    if (flaw.flaw() == pb::FLAW_PROFILER_STUB) continue;
    const FlawInfo& info = Describe(flaw.flaw());
    Tell("warning",
         fmt::format("{}: {} ({}: {})", path, info.description, info.name, flaw.count()));
  }
}

Record ResultRecord(const ImportResult& result) {
  static constexpr auto kOutcomes = std::to_array({"stored", "duplicate", "skipped", "failed"});
  const bool read = WasRead(result);
  Record record;
  record.Add("path", result.file != nullptr ? result.file->path.string() : "")
      .Add("outcome", kOutcomes[result.outcome])
      .Add("job", result.job, read)
      .Add("steps", result.steps, read)
      .Add("events", result.capture.size().events(), read)
      .Add("message", result.message, !result.message.empty());
  return record;
}

void PrintSummary(std::span<const ImportResult> results, const std::string& target_flag) {
  struct Tally {
    uint64_t stored = 0, duplicates = 0, steps = 0, events = 0;
  };
  std::map<std::string, Tally> jobs;
  for (const ImportResult& result : results) {
    if (result.outcome == ImportResult::kDuplicate) ++jobs[result.job].duplicates;
    if (result.outcome != ImportResult::kStored) continue;
    Tally& tally = jobs[result.job];
    ++tally.stored;
    tally.steps += result.steps;
    tally.events += result.capture.size().events();
  }
  for (const auto& [job, tally] : jobs) {
    std::string line = job + ":";
    if (tally.stored > 0) {
      line += fmt::format(" stored {} with {} and {}.", Counted(tally.stored, "file"),
                          Counted(tally.steps, "step"), Counted(tally.events, "event"));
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
    Flags flags = {{"paths", "PATH", "Trace files, plain or gzipped, or folders of them.",
                    Onto(paths_), Flag::kRequiredAndRepeated}};
    AddReadingFlags(options_.identity, options_.read, flags);
    flags.push_back(ThreadsFlag(options_.threads));
    flags.push_back(FormatFlag(format_));
    AddTargetFlags(target_, flags);
    return flags;
  }

  absl::Status Run() override {
    std::vector<ListedFile> files;
    for (const std::filesystem::path& path : paths_) ListFiles(path, target_.data, files);
    if (files.empty())
      return Error(Code::kNotFound, "there are no files in {}", paths_[0].string());
    ASSIGN_OR_RETURN(const auto connection, Connection::Open(target_, Connection::kIngest));
    std::vector<ImportResult> results;
    RETURN_IF_ERROR(connection->Explain(Import(files, *connection->MakeUplink(), results)));

    std::ranges::sort(results, {}, &ImportResult::file);
    if (format_ == Format::kTable) {
      PrintSummary(results, connection->Flag());
    } else {
      PrintRecords(format_, results, ResultRecord);
    }
    const bool relabels =
        !options_.read.comm_patterns.empty() || !options_.identity.flags.host.empty();
    if (relabels &&
        std::ranges::count(results, ImportResult::kDuplicate, &ImportResult::outcome) > 0) {
      Tell("warning",
           "--host and --comm-pattern do not change a trace that is already stored. Import it as "
           "another --job");
    }
    const auto failed = std::ranges::count(results, ImportResult::kFailed, &ImportResult::outcome);
    if (failed > 0) {
      return Error(Code::kDataLoss, "{} of {} could not be imported", failed,
                   Counted(files.size(), "file"));
    }
    return std::ranges::any_of(results, WasRead) ? absl::OkStatus()
                                                 : absl::NotFoundError("no trace was found");
  }

 private:
  absl::Status Import(std::span<const ListedFile> files, Uplink& uplink,
                      std::vector<ImportResult>& results) {
    uint64_t bytes = 0;
    for (const ListedFile& file : files) bytes += file.version.size;
    ProgressBar progress(fmt::format("{}, {}", Counted(files.size(), "file"), HumanBytes(bytes)),
                         bytes);
    options_.read.progress = &progress.done();
    return ImportFiles(files, options_, uplink, [&](const ImportResult& result) {
      Warn(result);
      results.push_back(result);
    });
  }

  std::vector<std::filesystem::path> paths_;
  ImportOptions options_;
  Format format_ = Format::kTable;
  Target target_;
};

}  // namespace

std::unique_ptr<Command> MakeImportCommand() { return std::make_unique<ImportCommand>(); }

}  // namespace steptrace
