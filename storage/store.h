// The store: a folder that holds one RocksDB.
#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <stop_token>

#include "absl/status/statusor.h"
#include "storage/changes.h"
#include "storage/snapshot.h"
#include "trace/file.h"

namespace steptrace {

inline constexpr int kStoreVersion = 1;
// Within the store's folder.
inline constexpr std::string_view kDatabaseFolder = "db";

struct StoreOptions {
  // Sees the store as it is at opening, and can share it with a writer.
  bool read_only = false;
  // Writes are refused with less free disk than this. By default it is a twentieth of the file
  // system, up to 1 GiB.
  std::optional<uint64_t> min_free_bytes;
  // The size that retention will keep it to, if any.
  std::optional<uint64_t> max_bytes;
};

struct Reclaiming {
  // Set if only this job has been deleted.
  std::string job;
  // Files of blocks are rewritten if at least this share of them is deleted.
  double least_garbage = 0.1;
};

// One thread may commit while any number read. A full disk or a failed write stops commits but not
// reads, and commits work again by themselves once the cause is gone.
class Store {
 public:
  // Makes the store unless read-only. Fails with kAlreadyExists if another process writes to it.
  static absl::StatusOr<std::unique_ptr<Store>> Open(const std::filesystem::path& folder,
                                                     const StoreOptions& options);
  ~Store();

  // Gives up what follows the damage in a store's log, so that it opens again. The log is first
  // copied to the folder that is returned.
  static absl::StatusOr<std::filesystem::path> Salvage(const std::filesystem::path& folder);

  // `reader` must outlive the result.
  Snapshot Read(const Reader* reader = nullptr) const;
  const Readers& readers() const { return readers_; }

  // Whether a commit may be tried now. Near a full disk it fails with kResourceExhausted, unless
  // the commit is to make room.
  absl::Status PrepareToCommit(bool to_delete = false);
  // Returns after a synced write. After a failure, the changes may or may not be stored.
  absl::Status Commit(const Changes& changes);

  // These two may be called from any thread. The first empties the log into tables. The second
  // frees the space of what has been deleted, as far as no reader still sees it.
  absl::Status Flush();
  absl::Status Reclaim(const Reclaiming& what, const std::stop_token& stop);
  // The same, after waiting some seconds for the present readers. Fails if any has not ended.
  absl::Status ReclaimAfterReaders(const Reclaiming& what, const std::stop_token& stop);

  // Why commits are being refused, if they are.
  absl::Status Refusal() const;
  const std::filesystem::path& folder() const { return folder_; }
  std::optional<uint64_t> max_bytes() const { return options_.max_bytes; }
  uint64_t FreeBytes() const;
  uint64_t DiskBytes() const;
  uint64_t StoredBytes() const;
  // The part of those that is not in the log, and is not kept only for a reader.
  uint64_t LiveBytes() const;
  // By commits, since it was opened.
  uint64_t written_bytes() const { return written_bytes_; }

 private:
  Store(std::filesystem::path folder, const StoreOptions& options);
  absl::Status CheckSpace() const;
  std::shared_lock<std::shared_mutex> Share() const;
  absl::Status Reopen(bool read_only);
  absl::Status NoteFailure(const absl::Status& status);

  const std::filesystem::path folder_;
  const StoreOptions options_;
  std::optional<File> claim_;
  mutable Readers readers_;
  // The second is held exclusively only to reopen, and the first then keeps new readers back.
  mutable std::mutex turnstile_;
  mutable std::shared_mutex database_mutex_;
  std::unique_ptr<Database> database_;
  std::atomic<bool> writable_ = false;
  std::atomic<uint64_t> written_bytes_ = 0;
  std::mutex reclaim_mutex_;
  mutable std::mutex failure_mutex_;
  absl::Status failure_;
};

}  // namespace steptrace
