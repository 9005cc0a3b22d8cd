// An open file descriptor, with the calls that durability needs and iostreams lack.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"

namespace steptrace {

// Errors say what failed and why. The caller adds the path.
class File {
 public:
  // `flags` and `mode` are those of open(2).
  static absl::StatusOr<File> Open(const std::filesystem::path& path, int flags,
                                   unsigned mode = 0600);

  // Takes over a descriptor, or none for -1.
  explicit File(int descriptor = -1) : descriptor_(descriptor) {}

  File(File&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  File& operator=(File&& other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    return *this;
  }
  ~File();

  // Fills `out`, unless the file ends first.
  absl::StatusOr<size_t> Read(std::span<char> out) const;
  // Reads once, without moving the position.
  absl::StatusOr<size_t> ReadAt(uint64_t offset, std::span<char> out) const;
  absl::Status Write(std::string_view bytes) const;
  absl::Status Sync() const;
  // Takes a lock that lasts until the file is closed or its process dies. False if it is taken.
  absl::StatusOr<bool> TryLock() const;

  int descriptor() const { return descriptor_; }
  int Release() { return std::exchange(descriptor_, -1); }

 private:
  int descriptor_;
};

// Unlike File's, the errors of these name the path.

absl::StatusOr<std::string> ReadWholeFile(const std::filesystem::path& path);

// After a crash the path holds all of `bytes` or what it held before. A leftover ends in ".tmp".
absl::Status ReplaceFile(const std::filesystem::path& path, std::string_view bytes);

// Makes the path's entry in its folder last through a power cut.
absl::Status SyncFolderOf(const std::filesystem::path& path);

}  // namespace steptrace
