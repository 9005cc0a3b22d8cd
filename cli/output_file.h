// A file that is written piece by piece, and gzipped if its name ends in .gz.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string_view>

#include "absl/status/statusor.h"
#include "trace/file.h"

namespace steptrace {

// What was at the path stays there until Finish succeeds. Errors name the path.
class OutputFile {
 public:
  // A backup is private, is synced to disk, and is never gzipped.
  enum Kind { kExport, kBackup };

  // "-" is standard output.
  static absl::StatusOr<std::unique_ptr<OutputFile>> Open(const std::filesystem::path& path,
                                                          Kind kind = kExport);
  ~OutputFile();

  absl::Status Write(std::string_view bytes) { return Put(bytes, false); }
  absl::Status Finish();

 private:
  struct Deflater;

  OutputFile(std::filesystem::path path, Kind kind);
  absl::Status Put(std::string_view bytes, bool last);

  const std::filesystem::path path_;
  const Kind kind_;
  // Empty if the path is written to directly, as a pipe or a device is.
  std::filesystem::path draft_;
  std::optional<File> file_;
  std::unique_ptr<Deflater> deflater_;
};

}  // namespace steptrace
