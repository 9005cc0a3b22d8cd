#include "storage/store.h"

#include <rocksdb/write_batch.h>
#include <spdlog/spdlog.h>

#include "storage/database.h"
#include "trace/status.h"

namespace steptrace {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kDatabaseFolder = "db";

}  // namespace

Store::Store(fs::path folder, const StoreOptions& options)
    : folder_(std::move(folder)), options_(options) {}

absl::StatusOr<std::unique_ptr<Store>> Store::Open(const fs::path& folder,
                                                   const StoreOptions& options) {
  std::unique_ptr<Store> store(new Store(fs::absolute(folder).lexically_normal(), options));
  const absl::Status format = CheckFormat(folder, "store", kStoreVersion);
  if (options.read_only) {
    if (absl::IsNotFound(format)) {
      return Error(Code::kNotFound,
                   "there is no store in {}. Make one with `steptrace import PATH --data {}`",
                   folder.string(), folder.string());
    }
    RETURN_IF_ERROR(format);
    // A writer can delete a file between our reading the list of files and opening it.
    absl::Status status = store->Reopen(true);
    for (int retries = 0; retries < 4 && !status.ok(); ++retries) status = store->Reopen(true);
    RETURN_IF_ERROR(status);
    return store;
  }
  // Before claiming it, so that a folder that is not ours is left untouched.
  if (absl::IsFailedPrecondition(format)) return format;
  ASSIGN_OR_RETURN(store->claim_, ClaimFolder(folder));
  RETURN_IF_ERROR(EnsureFormat(folder, "store", kStoreVersion));
  // Opening for writing itself writes, so near a full disk it opens for reading, for now.
  std::error_code ignored;
  const bool exists = fs::exists(folder / kDatabaseFolder / "CURRENT", ignored);
  if (!exists && store->FreeBytes() < (1U << 20)) RETURN_IF_ERROR(store->CheckSpace());
  absl::Status status = exists ? store->CheckSpace() : absl::OkStatus();
  if (status.ok()) status = store->NoteFailure(store->Reopen(false));
  if (exists && absl::IsResourceExhausted(status)) status = store->Reopen(true);
  RETURN_IF_ERROR(status);
  return store;
}

Store::~Store() {
  if (!writable_ || !CheckSpace().ok()) return;
  // Nothing is lost if this fails: it is all in the log.
  if (const absl::Status status = database_->Flush(); !status.ok()) {
    spdlog::warn("{}: {}", folder_.string(), Message(status));
  }
}

absl::Status Store::Reopen(bool read_only) {
  const std::lock_guard lock(database_mutex_);
  database_.reset();
  writable_ = false;
  absl::StatusOr<std::unique_ptr<Database>> opened =
      Database::Open(folder_ / kDatabaseFolder, read_only);
  RETURN_IF_ERROR(
      Within(fmt::format("cannot open the store in {}", folder_.string()), opened.status()));
  database_ = *std::move(opened);
  writable_ = !read_only;
  return absl::OkStatus();
}

Snapshot Store::Read() const {
  std::shared_lock lock(database_mutex_);
  const Database* database = database_.get();
  return {std::move(lock), database};
}

absl::Status Store::CheckSpace() const {
  std::error_code error;
  const fs::space_info space = fs::space(folder_, error);
  const uint64_t wanted =
      options_.min_free_bytes.value_or(std::min<uint64_t>(space.capacity / 20, 1U << 30));
  if (error || space.available >= wanted) return absl::OkStatus();
  return Error(Code::kResourceExhausted,
               "the disk of {} is nearly full: {} MiB are free, and new data needs {} MiB. Free "
               "some space; nothing that was stored is lost",
               folder_.string(), space.available >> 20,
               (wanted >> 20) + (wanted % (1U << 20) != 0));
}

absl::Status Store::NoteFailure(const absl::Status& status) {
  const std::lock_guard lock(failure_mutex_);
  return failure_ = status;
}

absl::Status Store::PrepareToCommit() {
  if (options_.read_only) return absl::FailedPreconditionError("the store is open read-only");
  RETURN_IF_ERROR(CheckSpace());
  if (writable_) return absl::OkStatus();
  absl::Status status = NoteFailure(Reopen(false));
  // Queries can still be answered.
  if (!status.ok()) Reopen(true).IgnoreError();
  return status;
}

absl::Status Store::Commit(const Changes& changes) {
  if (!writable_) RETURN_IF_ERROR(PrepareToCommit());
  size_t bytes = 0;
  std::vector<std::reference_wrapper<const Changes::Entry>> entries(changes.entries_.begin(),
                                                                    changes.entries_.end());
  for (const Changes::Entry& entry : entries) bytes += entry.key.size() + entry.value.size() + 16;
  // RocksDB inserts each key starting from the place of the last, so keys in order go in faster.
  std::ranges::stable_sort(entries, {}, &Changes::Entry::key);
  rocksdb::WriteBatch batch(bytes);
  for (const Changes::Entry& entry : entries) {
    rocksdb::ColumnFamilyHandle* family = database_->FamilyOf(entry.key);
    const bool adds = entry.key.starts_with(static_cast<char>(KeyKind::kJobStep));
    RETURN_IF_ERROR(FromRocksDb(adds ? batch.Merge(family, entry.key, entry.value)
                                     : batch.Put(family, entry.key, entry.value)));
  }
  rocksdb::WriteOptions synced;
  synced.sync = true;
  absl::Status status = FromRocksDb(database_->db().Write(synced, &batch));
  if (status.ok()) return status;
  writable_ = false;
  return NoteFailure(
      Within(fmt::format("cannot write to the store in {}", folder_.string()), status));
}

absl::Status Store::Refusal() const {
  RETURN_IF_ERROR(CheckSpace());
  const std::lock_guard lock(failure_mutex_);
  return failure_;
}

uint64_t Store::FreeBytes() const {
  std::error_code error;
  const fs::space_info space = fs::space(folder_, error);
  return error ? 0 : space.available;
}

uint64_t Store::StoredBytes() const {
  uint64_t bytes = 0;
  std::error_code error;
  for (fs::directory_iterator entry(folder_ / kDatabaseFolder, error), end; !error && entry != end;
       entry.increment(error)) {
    // Compaction may delete a file as we look.
    std::error_code gone;
    const uint64_t size = entry->file_size(gone);
    bytes += gone ? 0 : size;
  }
  return bytes;
}

}  // namespace steptrace
