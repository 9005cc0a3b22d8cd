#include "storage/store.h"

#include <spdlog/spdlog.h>

#include <thread>

#include "storage/compaction.h"
#include "storage/database.h"
#include "trace/folder.h"
#include "trace/pause.h"
#include "trace/status.h"

namespace steptrace {
namespace {

namespace fs = std::filesystem;

using namespace std::chrono_literals;

// Zeros if it is not known.
fs::space_info SpaceOf(const fs::path& folder) {
  std::error_code error;
  const fs::space_info space = fs::space(folder, error);
  return error ? fs::space_info() : space;
}

}  // namespace

Store::Store(fs::path folder, const StoreOptions& options)
    : folder_(std::move(folder)), options_(options) {}

absl::StatusOr<std::unique_ptr<Store>> Store::Open(const fs::path& folder,
                                                   const StoreOptions& options) {
  std::unique_ptr<Store> store(new Store(fs::absolute(folder).lexically_normal(), options));
  if (options.read_only) {
    const absl::Status format = CheckFormat(folder, "store", kStoreVersion);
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
  ASSIGN_OR_RETURN(store->claim_, ClaimFolder(folder, "store", kStoreVersion));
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

absl::StatusOr<fs::path> Store::Salvage(const fs::path& folder) {
  RETURN_IF_ERROR(CheckFormat(folder, "store", kStoreVersion));
  ASSIGN_OR_RETURN(const File claim, ClaimFolder(folder));
  fs::path copies = folder / fmt::format("damaged-log-{}", NowNs() / kSecond);
  RETURN_IF_ERROR(MakePrivateFolder(copies));
  std::error_code error;
  for (fs::directory_iterator entry(folder / kDatabaseFolder, error), end;
       !error && entry != end;) {
    if (entry->path().extension() == ".log") fs::copy(entry->path(), copies, error);
    if (!error) entry.increment(error);
  }
  if (error)
    return Error(Code::kUnknown, "cannot copy to {}: {}", copies.string(), error.message());
  RETURN_IF_ERROR(
      Within("the damage is not only in the log, so restore a backup",
             Database::Open(folder / kDatabaseFolder, Database::Mode::kSalvage).status()));
  return copies;
}

absl::Status Store::Reopen(bool read_only) {
  const std::lock_guard turn(turnstile_);
  std::unique_lock lock(database_mutex_, std::defer_lock);
  // A client that has stopped reading its answer must not keep the store from taking data.
  for (int tries = 0; !lock.try_lock(); ++tries, std::this_thread::sleep_for(10ms)) {
    if (tries >= 200) readers_.EvictBefore(readers_.next_number());
  }
  database_.reset();
  writable_ = false;
  absl::StatusOr<std::unique_ptr<Database>> opened = Database::Open(
      folder_ / kDatabaseFolder, read_only ? Database::Mode::kReadOnly : Database::Mode::kWrite,
      options_.max_bytes.value_or(UINT64_MAX));
  if (absl::IsDataLoss(opened.status())) {
    return Error(
        Code::kDataLoss,
        "the store in {0} is damaged, and is left as it is: {1}. Restore a backup, or keep "
        "what comes before the damage with `steptrace verify --salvage --data {0}`",
        folder_.string(), Message(opened.status()));
  }
  RETURN_IF_ERROR(
      Within(fmt::format("cannot open the store in {}", folder_.string()), opened.status()));
  database_ = *std::move(opened);
  writable_ = !read_only;
  return absl::OkStatus();
}

std::shared_lock<std::shared_mutex> Store::Share() const {
  const std::lock_guard turn(turnstile_);
  return std::shared_lock(database_mutex_);
}

Snapshot Store::Read(const Reader* reader) const {
  std::shared_lock lock = Share();
  const Database* database = database_.get();
  return {std::move(lock), database, readers_, reader};
}

absl::Status Store::CheckSpace() const {
  const fs::space_info space = SpaceOf(folder_);
  const uint64_t wanted =
      options_.min_free_bytes.value_or(std::min<uint64_t>(space.capacity / 20, 1U << 30));
  if (space.capacity == 0 || space.available >= wanted) return absl::OkStatus();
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

absl::Status Store::PrepareToCommit(bool to_delete) {
  if (options_.read_only) return absl::FailedPreconditionError("the store is open read-only");
  if (!to_delete) RETURN_IF_ERROR(CheckSpace());
  if (writable_) return absl::OkStatus();
  absl::Status status = NoteFailure(Reopen(false));
  // Queries can still be answered.
  if (!status.ok()) Reopen(true).IgnoreError();
  return status;
}

absl::Status Store::Commit(const Changes& changes) {
  if (!writable_) RETURN_IF_ERROR(PrepareToCommit());
  const absl::StatusOr<uint64_t> bytes = database_->Write(changes);
  written_bytes_ += bytes.value_or(0);
  if (bytes.ok()) return absl::OkStatus();
  writable_ = false;
  return NoteFailure(
      Within(fmt::format("cannot write to the store in {}", folder_.string()), bytes.status()));
}

absl::Status Store::Flush() {
  const std::shared_lock lock = Share();
  return writable_ ? database_->Flush() : absl::UnavailableError("the store takes no writes");
}

absl::Status Store::Reclaim(const Reclaiming& what, const std::stop_token& stop) {
  const std::lock_guard alone(reclaim_mutex_);
  std::atomic<bool> cancelled = false;
  const Reader reader = {.evict = [&] { cancelled = true; }};
  const std::stop_callback cancel(stop, reader.evict);
  const std::shared_lock lock = Share();
  if (!writable_) return absl::UnavailableError("the store takes no writes");
  const uint64_t number = readers_.Add(reader);
  absl::Status status =
      Compact(*database_, what,
              std::min(FreeBytes() / 4, options_.max_bytes.value_or(UINT64_MAX) / 10), cancelled);
  readers_.Remove(number);
  return status;
}

absl::Status Store::ReclaimAfterReaders(const Reclaiming& what, const std::stop_token& stop) {
  const uint64_t number = readers_.next_number();
  for (int waits = 0; waits < 1000 && readers_.AnyBefore(number) && Pause(10ms, stop);) ++waits;
  absl::Status status;
  // Another reclaiming counts as a reader, and will be waited for anyway.
  if (const std::lock_guard lock(reclaim_mutex_); readers_.AnyBefore(number))
    status = absl::AbortedError("a query or a backup still reads it");
  status.Update(Reclaim(what, stop));
  return status;
}

absl::Status Store::Refusal() const {
  RETURN_IF_ERROR(CheckSpace());
  const std::lock_guard lock(failure_mutex_);
  return failure_;
}

uint64_t Store::FreeBytes() const { return SpaceOf(folder_).available; }

uint64_t Store::DiskBytes() const { return SpaceOf(folder_).capacity; }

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

uint64_t Store::LiveBytes() const {
  const std::shared_lock lock = Share();
  if (!database_) return 0;
  uint64_t bytes = 0;
  for (rocksdb::ColumnFamilyHandle* handle : database_->families()) {
    rocksdb::ColumnFamilyMetaData family;
    database_->db().GetColumnFamilyMetaData(handle, &family);
    bytes += family.size + family.blob_file_size;
  }
  return bytes;
}

}  // namespace steptrace
