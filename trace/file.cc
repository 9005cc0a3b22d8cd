#include "trace/file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <array>

#include "trace/status.h"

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

}  // namespace steptrace
