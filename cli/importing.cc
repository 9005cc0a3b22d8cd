#include "cli/importing.h"

#include <algorithm>

#include "agent/logs/log_rules.h"
#include "cli/progress_bar.h"
#include "cli/shared_flags.h"
#include "cli/terminal.h"
#include "cli/units.h"
#include "trace/status.h"

namespace steptrace {
namespace {

void Warn(const ImportResult& result) {
  const std::string path = result.file->path.string();
  if (!result.message.empty()) {
    const char* label = WasRead(result)                            ? "warning"
                        : result.outcome == ImportResult::kSkipped ? "skipped"
                                                                   : "error";
    Tell(label, fmt::format("{}: {}", path, result.message));
  }
  for (const pb::FlawCount& flaw : result.flaws) {
    // Nearly every profile with a schedule ends in one, and `steps` points it out.
    if (flaw.flaw() == pb::FLAW_PROFILER_STUB) continue;
    const FlawInfo& info = Describe(flaw.flaw());
    Tell("warning",
         fmt::format("{}: {} ({}: {})", path, info.description, info.name, flaw.count()));
  }
}

}  // namespace

Flags Importing::Declare() {
  Flags flags = {{"paths", "PATH", "Traces or logs, plain, gzip or zstd, or folders of them.",
                  Onto(paths_), Flag::kRequiredAndRepeated}};
  AddReadingFlags(options_.identity, options_.read, flags);
  flags.push_back(LogRulesFlag(rule_files_));
  flags.push_back(ThreadsFlag(options_.threads));
  return flags;
}

absl::Status Importing::Run(const Target& target) {
  ASSIGN_OR_RETURN(options_.read.log_rules, LogRules::Make(rule_files_));
  for (const std::filesystem::path& path : paths_) ListFiles(path, target.data, files_);
  if (files_.empty()) return Error(Code::kNotFound, "there are no files in {}", paths_[0].string());
  ASSIGN_OR_RETURN(const auto connection, Connection::Open(target, Connection::kIngest));
  uint64_t bytes = 0;
  for (const ListedFile& file : files_) bytes += file.version.size;
  ProgressBar progress(fmt::format("{}, {}", Counted(files_.size(), "file"), HumanBytes(bytes)),
                       bytes);
  options_.read.progress = &progress.done();
  RETURN_IF_ERROR(connection->Explain(
      ImportFiles(files_, options_, *connection->MakeUplink(), [&](const ImportResult& result) {
        Warn(result);
        results_.push_back(result);
      })));
  std::ranges::sort(results_, {}, &ImportResult::file);
  const bool relabels = !options_.read.comm_patterns.empty() ||
                        !options_.identity.flags.host.empty() || !rule_files_.empty();
  if (relabels &&
      std::ranges::contains(results_, ImportResult::kDuplicate, &ImportResult::outcome)) {
    Tell("warning",
         "--host, --comm-pattern and --log-rules do not change what is already stored. Import it "
         "as another --job");
  }
  return absl::OkStatus();
}

absl::Status Importing::Outcome() const {
  const auto failed = std::ranges::count(results_, ImportResult::kFailed, &ImportResult::outcome);
  if (failed > 0)
    return Error(Code::kDataLoss, "{} of {} could not be imported", failed,
                 Counted(files_.size(), "file"));
  if (std::ranges::any_of(results_, WasRead)) return absl::OkStatus();
  return absl::NotFoundError(results_.empty() ? "these files are derived from a profile. Import "
                                                "the .xplane.pb or .trace.json.gz beside them"
                                              : "no trace or log was found");
}

}  // namespace steptrace
