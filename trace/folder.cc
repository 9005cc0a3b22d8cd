#include "trace/folder.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "trace/status.h"
#include "trace/text.h"

namespace steptrace {
namespace {

namespace fs = std::filesystem;

std::string FormatLine(std::string_view kind, int version) {
  return fmt::format("steptrace {} {}\n", kind, version);
}

}  // namespace

absl::Status MakePrivateFolder(const fs::path& folder) {
  std::error_code error;
  fs::path made = fs::absolute(folder).root_path();
  const fs::path parts = (fs::absolute(folder) / "").parent_path().relative_path();
  for (auto part = parts.begin(); part != parts.end(); ++part) {
    if (fs::is_directory(made /= *part, error)) continue;
    const bool is_new = mkdir(made.c_str(), std::next(part) == parts.end() ? 0700 : 0777) == 0;
    absl::Status status = is_new ? SyncFolderOf(made) : SystemError("cannot make this folder");
    // Another process may have made it meanwhile.
    if (status.ok() || (!is_new && fs::is_directory(made, error))) continue;
    if (is_new) rmdir(made.c_str());
    return Error(Code::kFailedPrecondition, "{}: {}", made.string(), Message(status));
  }
  return absl::OkStatus();
}

absl::StatusOr<File> ClaimFolder(const fs::path& folder) {
  RETURN_IF_ERROR(MakePrivateFolder(folder));
  absl::StatusOr<File> lock = File::Open(folder / "lock", O_RDWR | O_CREAT);
  RETURN_IF_ERROR(Within((folder / "lock").string(), lock.status()));
  const absl::StatusOr<bool> locked = lock->TryLock();
  RETURN_IF_ERROR(Within(folder.string(), locked.status()));
  if (!*locked) {
    return Error(Code::kAlreadyExists, "{} is in use by another steptrace process",
                 folder.string());
  }
  return lock;
}

absl::Status CheckFormat(const fs::path& folder, std::string_view kind, int version) {
  ASSIGN_OR_RETURN(const std::string found, ReadWholeFile(folder / "FORMAT"));
  if (found == FormatLine(kind, version)) return absl::OkStatus();
  return Error(Code::kFailedPrecondition,
               "{} is marked \"{}\", and this release reads \"steptrace {} {}\". Name another "
               "folder, or use the release that wrote it",
               folder.string(), Printable(found.substr(0, std::min<size_t>(found.find('\n'), 60))),
               kind, version);
}

absl::StatusOr<File> ClaimFolder(const fs::path& folder, std::string_view kind, int version) {
  if (absl::Status format = CheckFormat(folder, kind, version); absl::IsFailedPrecondition(format))
    return format;
  return ClaimFolder(folder);
}

absl::Status EnsureFormat(const fs::path& folder, std::string_view kind, int version) {
  const absl::Status status = CheckFormat(folder, kind, version);
  return absl::IsNotFound(status) ? ReplaceFile(folder / "FORMAT", FormatLine(kind, version))
                                  : status;
}

}  // namespace steptrace
