// Importing files, with the progress and warnings that `import` and `report` both show.
#pragma once

#include <filesystem>
#include <vector>

#include "agent/importer.h"
#include "cli/connection.h"
#include "cli/flags.h"

namespace steptrace {

class Importing {
 public:
  // The paths, and the flags for reading them.
  Flags Declare();

  absl::Status Run(const Target& target);

  // In the order of the files. Valid after Run.
  const std::vector<ImportResult>& results() const { return results_; }
  // Fails if a file did, or if none was a trace or a log.
  absl::Status Outcome() const;

 private:
  std::vector<std::filesystem::path> paths_;
  std::vector<std::filesystem::path> rule_files_;
  ImportOptions options_;
  std::vector<ListedFile> files_;
  std::vector<ImportResult> results_;
};

inline bool WasRead(const ImportResult& result) {
  return result.outcome == ImportResult::kStored || result.outcome == ImportResult::kDuplicate;
}

}  // namespace steptrace
