#include "agent/ledger.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>

#include "trace/frame.h"
#include "trace/status.h"

namespace steptrace {

absl::StatusOr<std::unique_ptr<Ledger>> Ledger::Open(const std::filesystem::path& path) {
  std::unique_ptr<Ledger> ledger(new Ledger(path));
  const absl::StatusOr<std::string> stored = ReadWholeFile(path);
  if (!stored.ok() && !absl::IsNotFound(stored.status())) return stored.status();
  std::string_view rest = stored.ok() ? std::string_view(*stored) : "";
  for (pb::LedgerEntry entry; Unframe(rest, entry);) {
    ledger->end_batch_ = std::max(ledger->end_batch_, entry.end_batch());
    ledger->entries_[entry.path()] = entry;
  }
  RETURN_IF_ERROR(ledger->Rewrite());
  return ledger;
}

absl::Status Ledger::Rewrite() {
  absl::erase_if(entries_, [](const auto& entry) {
    std::error_code error;
    return entry.second.forgotten() || (!std::filesystem::exists(entry.first, error) && !error);
  });
  adds_until_rewrite_ = entries_.size() + 256;
  std::string kept;
  for (const auto& entry : entries_) kept += Frame(entry.second);
  // On a full disk the old file serves as well, and the spool must still drain.
  if (const absl::Status status = ReplaceFile(path_, kept); !status.ok())
    spdlog::warn("{}", Message(status));
  absl::StatusOr<File> log = File::Open(path_, O_WRONLY | O_CREAT | O_APPEND);
  RETURN_IF_ERROR(Within(path_.string(), log.status()));
  log_ = *std::move(log);
  return absl::OkStatus();
}

bool Ledger::Has(const ListedFile& file) const {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(file.path.native());
  return found != entries_.end() && !found->second.forgotten() &&
         FileVersion{found->second.size(), found->second.modified_ns()} == file.version;
}

void Ledger::Add(const ListedFile& file, uint64_t first_batch, uint64_t end_batch) {
  const std::lock_guard lock(mutex_);
  pb::LedgerEntry& entry = entries_[file.path.native()];
  entry.set_path(file.path.native());
  entry.set_size(file.version.size);
  entry.set_modified_ns(file.version.modified_ns);
  entry.set_first_batch(first_batch);
  entry.set_end_batch(end_batch);
  entry.set_forgotten(first_batch < end_batch && last_lost_batch_ >= first_batch);
  end_batch_ = std::max(end_batch_, end_batch);
  Write(entry);
  if (--adds_until_rewrite_ > 0) return;
  if (const absl::Status status = Rewrite(); !status.ok()) spdlog::warn("{}", Message(status));
}

void Ledger::Forget(uint64_t batch) {
  const std::lock_guard lock(mutex_);
  last_lost_batch_ = std::max(last_lost_batch_.value_or(0), batch);
  for (auto& [path, entry] : entries_) {
    if (entry.forgotten() || batch < entry.first_batch() || batch >= entry.end_batch()) continue;
    entry.set_forgotten(true);
    Write(entry);
    // Unlike the others, this entry is all that gets the data back.
    log_->Sync().IgnoreError();
  }
}

uint64_t Ledger::end_batch() const {
  const std::lock_guard lock(mutex_);
  return end_batch_;
}

void Ledger::Write(const pb::LedgerEntry& entry) {
  if (const absl::Status status = log_->Write(Frame(entry)); !status.ok()) {
    spdlog::warn("the list of files read: {}", Message(status));
  }
}

}  // namespace steptrace
