#include "trace/file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>

#include "trace/status.h"
#include "trace/text.h"

namespace steptrace {
namespace {

namespace fs = std::filesystem;

absl::Status WriteAndRename(const fs::path& draft, const fs::path& path, std::string_view bytes) {
  ASSIGN_OR_RETURN(const File file, File::Open(draft, O_WRONLY | O_CREAT | O_TRUNC));
  RETURN_IF_ERROR(file.Write(bytes));
  RETURN_IF_ERROR(file.Sync());
  if (rename(draft.c_str(), path.c_str()) != 0) return SystemError("cannot rename");
  return SyncFolderOf(path);
}

std::string FormatLine(std::string_view kind, int version) {
  return fmt::format("steptrace {} {}\n", kind, version);
}

}  // namespace

absl::StatusOr<File> File::Open(const fs::path& path, int flags, unsigned mode) {
  const int descriptor = open(path.c_str(), flags | O_CLOEXEC, mode);
  if (descriptor < 0) return SystemError("cannot open");
  return File(descriptor);
}

File::~File() {
  if (descriptor_ >= 0) close(descriptor_);
}

absl::StatusOr<size_t> File::Read(std::span<char> out) const {
  size_t filled = 0;
  while (filled < out.size()) {
    const ssize_t bytes =
        TEMP_FAILURE_RETRY(read(descriptor_, out.data() + filled, out.size() - filled));
    if (bytes < 0) return SystemError("cannot read");
    if (bytes == 0) break;
    filled += bytes;
  }
  return filled;
}

absl::StatusOr<size_t> File::ReadAt(uint64_t offset, std::span<char> out) const {
  const ssize_t bytes =
      TEMP_FAILURE_RETRY(pread(descriptor_, out.data(), out.size(), static_cast<off_t>(offset)));
  if (bytes < 0) return SystemError("cannot read");
  return bytes;
}

absl::Status File::Write(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = TEMP_FAILURE_RETRY(write(descriptor_, bytes.data(), bytes.size()));
    if (written < 0) return SystemError("cannot write");
    bytes.remove_prefix(written);
  }
  return absl::OkStatus();
}

absl::Status File::Sync() const {
  return fsync(descriptor_) == 0 ? absl::OkStatus() : SystemError("cannot sync");
}

absl::StatusOr<bool> File::TryLock() const {
  if (flock(descriptor_, LOCK_EX | LOCK_NB) == 0) return true;
  if (errno == EWOULDBLOCK) return false;
  return SystemError("cannot lock");
}

absl::StatusOr<std::string> ReadWholeFile(const fs::path& path) {
  const absl::StatusOr<File> file = File::Open(path, O_RDONLY);
  RETURN_IF_ERROR(Within(path.string(), file.status()));
  std::string bytes;
  std::array<char, 65536> buffer;
  while (true) {
    const absl::StatusOr<size_t> size = file->Read(buffer);
    RETURN_IF_ERROR(Within(path.string(), size.status()));
    bytes.append(buffer.data(), *size);
    if (*size < buffer.size()) return bytes;
  }
}

absl::Status ReplaceFile(const fs::path& path, std::string_view bytes) {
  const fs::path draft = path.string() + ".tmp";
  const absl::Status status = WriteAndRename(draft, path, bytes);
  if (!status.ok()) unlink(draft.c_str());
  return Within(path.string(), status);
}

absl::Status SyncFolderOf(const fs::path& path) {
  ASSIGN_OR_RETURN(const File folder, File::Open(fs::absolute(path).parent_path(), O_RDONLY));
  return folder.Sync();
}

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
