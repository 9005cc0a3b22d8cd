// Remembers across restarts which files an agent has read.
#pragma once

#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "agent/file_listing.h"
#include "steptrace/v1/ledger.pb.h"
#include "trace/file.h"
#include "trace/vocabulary.h"

namespace steptrace {

// It only saves work: a file that is read twice still counts once. So entries are not synced, and
// damage loses those after it and nothing else. Thread-safe.
class Ledger {
 public:
  static absl::StatusOr<std::unique_ptr<Ledger>> Open(const std::filesystem::path& path);

  bool Has(const ListedFile& file) const;

  // The file gave the spool's batches from `first_batch` to before `end_batch`.
  void Add(const ListedFile& file, uint64_t first_batch, uint64_t end_batch);

  // Has the file that gave this batch read again, even if it is yet to be added.
  void Forget(uint64_t batch);

  // One past the highest batch of any entry.
  uint64_t end_batch() const;

 private:
  explicit Ledger(std::filesystem::path path) : path_(std::move(path)) {}
  // Drops the entries of files that no longer exist.
  absl::Status Rewrite();
  void Write(const pb::LedgerEntry& entry);

  const std::filesystem::path path_;
  mutable std::mutex mutex_;
  std::optional<File> log_;
  absl::flat_hash_map<std::string, pb::LedgerEntry> entries_;
  size_t adds_until_rewrite_ = 0;
  uint64_t end_batch_ = 0;
  std::optional<uint64_t> last_lost_batch_;
};

}  // namespace steptrace
