#include "agent/spool.h"

#include "trace/folder.h"
#include "trace/frame.h"
#include "trace/status.h"
#include "trace/text.h"

namespace steptrace {

namespace fs = std::filesystem;
namespace {

// Live batches are small, and the cap is on what they take from the disk.
uint64_t OnDisk(uint64_t bytes) { return (bytes + 4095) / 4096 * 4096; }

}  // namespace

absl::StatusOr<std::unique_ptr<Spool>> Spool::Open(const fs::path& folder, uint64_t cap_bytes,
                                                   uint64_t first_number) {
  std::unique_ptr<Spool> spool(new Spool(folder, cap_bytes));
  spool->next_number_ = first_number;
  RETURN_IF_ERROR(MakePrivateFolder(folder));
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    const fs::path& path = entry->path();
    // A crash left it before it was whole, so nothing counts on it.
    if (path.extension() == ".tmp") fs::remove(path, error);
    const std::optional<int64_t> number = ParseInteger(path.stem().string());
    if (!number || *number < 0) continue;
    spool->next_number_ = std::max<uint64_t>(spool->next_number_, *number + 1);
    if (path.extension() == ".batch")
      spool->bytes_ += spool->sizes_[*number] = OnDisk(entry->file_size(error));
    if (path.extension() == ".set-aside") spool->aside_bytes_ += OnDisk(entry->file_size(error));
  }
  if (error) return Error(Code::kFailedPrecondition, "{}: {}", folder.string(), error.message());
  return spool;
}

fs::path Spool::PathOf(uint64_t number) const {
  return folder_ / fmt::format("{:016}.batch", number);
}

bool Spool::WaitForRoom(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  return changed_.wait(lock, stop, [&] { return bytes_ < cap_bytes_; }) && !stop.stop_requested();
}

absl::Status Spool::Append(const pb::Batch& batch) {
  const std::string frame = Frame(batch);
  const std::lock_guard appending(append_mutex_);
  RETURN_IF_ERROR(ReplaceFile(PathOf(next_number()), frame));
  const std::lock_guard lock(mutex_);
  bytes_ += sizes_[next_number_++] = OnDisk(frame.size());
  changed_.notify_all();
  return absl::OkStatus();
}

std::optional<uint64_t> Spool::WaitForBatch(uint64_t from, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, stop, [&] { return sizes_.lower_bound(from) != sizes_.end(); });
  if (stop.stop_requested()) return std::nullopt;
  return sizes_.lower_bound(from)->first;
}

absl::StatusOr<pb::Batch> Spool::Read(uint64_t number) const {
  ASSIGN_OR_RETURN(const std::string bytes, ReadWholeFile(PathOf(number)));
  std::string_view rest = bytes;
  pb::Batch batch;
  if (!Unframe(rest, batch)) return absl::DataLossError("it does not match its checksum");
  return batch;
}

// If the file cannot be removed, it is sent again after a restart, which changes nothing.
void Spool::Remove(uint64_t number) {
  std::error_code ignored;
  fs::remove(PathOf(number), ignored);
  Unlist(number);
}

std::optional<fs::path> Spool::SetAside(uint64_t number) {
  std::unique_lock lock(mutex_);
  const bool has_room = aside_bytes_ < cap_bytes_;
  if (const auto size = sizes_.find(number); has_room && size != sizes_.end())
    aside_bytes_ += size->second;
  lock.unlock();
  if (!has_room) {
    Remove(number);
    return std::nullopt;
  }
  const fs::path aside = PathOf(number).replace_extension(".set-aside");
  std::error_code error;
  fs::rename(PathOf(number), aside, error);
  Unlist(number);
  return error ? PathOf(number) : aside;
}

void Spool::Unlist(uint64_t number) {
  const std::lock_guard lock(mutex_);
  if (const auto entry = sizes_.extract(number)) bytes_ -= entry.mapped();
  changed_.notify_all();
}

bool Spool::WaitUntilSent(uint64_t end, std::chrono::steady_clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  return changed_.wait_until(lock, deadline,
                             [&] { return sizes_.empty() || sizes_.begin()->first >= end; });
}

uint64_t Spool::next_number() const {
  const std::lock_guard lock(mutex_);
  return next_number_;
}

uint64_t Spool::bytes() const {
  const std::lock_guard lock(mutex_);
  return bytes_;
}

}  // namespace steptrace
