// The store: a folder that holds one RocksDB.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>
#include <shared_mutex>

#include "absl/status/statusor.h"
#include "storage/changes.h"
#include "storage/snapshot.h"
#include "trace/file.h"

namespace steptrace {

inline constexpr int kStoreVersion = 1;

struct StoreOptions {
  // Sees the store as it is at opening, and can share it with a writer.
  bool read_only = false;
  // Writes are refused with less free disk than this. By default it is a twentieth of the file
  // system, up to 1 GiB.
  std::optional<uint64_t> min_free_bytes;
};

// One thread may commit while any number read. A full disk or a failed write stops commits but not
// reads, and commits work again by themselves once the cause is gone.
class Store {
 public:
  // Makes the store unless read-only. Fails with kAlreadyExists if another process writes to it.
  static absl::StatusOr<std::unique_ptr<Store>> Open(const std::filesystem::path& folder,
                                                     const StoreOptions& options);
  ~Store();

  Snapshot Read() const;

  // Whether a commit may be tried now. Fails with kResourceExhausted near a full disk.
  absl::Status PrepareToCommit();
  // Returns after a synced write. After a failure, the changes may or may not be stored.
  absl::Status Commit(const Changes& changes);

  // Why commits are being refused, if they are.
  absl::Status Refusal() const;
  const std::filesystem::path& folder() const { return folder_; }
  uint64_t FreeBytes() const;
  uint64_t StoredBytes() const;

 private:
  Store(std::filesystem::path folder, const StoreOptions& options);
  absl::Status CheckSpace() const;
  absl::Status Reopen(bool read_only);
  absl::Status NoteFailure(const absl::Status& status);

  const std::filesystem::path folder_;
  const StoreOptions options_;
  std::optional<File> claim_;
  // Held exclusively only to reopen.
  mutable std::shared_mutex database_mutex_;
  std::unique_ptr<Database> database_;
  bool writable_ = false;
  mutable std::mutex failure_mutex_;
  absl::Status failure_;
};

}  // namespace steptrace
