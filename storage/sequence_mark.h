// Remembers, outside RocksDB's log, how far that log has been synced. RocksDB takes a log that was
// cut short, or whose damage looks like that, for a crash during a write, and says nothing.
#pragma once

#include <cstdint>
#include <filesystem>

#include "absl/status/statusor.h"
#include "trace/file.h"

namespace steptrace {

// The mark is not synced itself, so after a power cut it may be behind. It is never ahead.
class SequenceMark {
 public:
  // Zero if there is none that can be read.
  static uint64_t Read(const std::filesystem::path& folder);
  static absl::StatusOr<SequenceMark> Open(const std::filesystem::path& folder);

  // A failure only leaves it behind.
  void Set(uint64_t sequence) const;

 private:
  explicit SequenceMark(File file) : file_(std::move(file)) {}

  File file_;
};

}  // namespace steptrace
