#include "storage/backup.h"

#include "storage/store.h"
#include "trace/bounded_parse.h"
#include "trace/compression.h"
#include "trace/folder.h"
#include "trace/frame.h"
#include "trace/status.h"
#include "trace/text.h"

namespace steptrace {
namespace {

namespace fs = std::filesystem;

constexpr size_t kPartBytes = size_t{1} << 20;
constexpr size_t kLargestFrameBytes = size_t{256} << 20;

std::string Heading() { return fmt::format("{}{}\n", kBackupMark, kStoreVersion); }

// Each part is compressed, and framed as the data of a chunk.
class PartReader {
 public:
  explicit PartReader(const File& file) : file_(file) {}

  absl::Status ReadHeading() {
    RETURN_IF_ERROR(ReadMore().status());
    if (!buffer_.starts_with(kBackupMark)) return absl::DataLossError("it is not a backup");
    if (!buffer_.starts_with(Heading())) {
      return Error(
          Code::kFailedPrecondition, "it is marked \"{}\", and this release reads version {}",
          Printable(buffer_.substr(0, std::min<size_t>(buffer_.find('\n'), 40))), kStoreVersion);
    }
    buffer_.erase(0, Heading().size());
    return absl::OkStatus();
  }

  absl::StatusOr<pb::BackupPart> Next() {
    absl::Status damaged =
        Error(Code::kDataLoss, "it is cut short or damaged, in its part {}", serial_ + 1);
    pb::Chunk chunk;
    std::string_view rest;
    while (!Unframe(rest = buffer_, chunk)) {
      ASSIGN_OR_RETURN(const bool more, ReadMore());
      if (!more || buffer_.size() > 2 * kLargestFrameBytes) return damaged;
    }
    buffer_.erase(0, buffer_.size() - rest.size());
    pb::BackupPart part;
    if (!ParseBounded(Decompress(chunk.data()).value_or("?"), kMostParts, part) ||
        part.serial() != serial_++ || part.keys_size() != part.values_size())
      return damaged;
    return part;
  }

 private:
  absl::StatusOr<bool> ReadMore() {
    const size_t before = buffer_.size();
    buffer_.resize(before + std::max(before, kPartBytes));
    ASSIGN_OR_RETURN(const size_t bytes, file_.Read(std::span(buffer_).subspan(before)));
    buffer_.resize(before + bytes);
    return bytes > 0;
  }

  const File& file_;
  std::string buffer_;
  uint64_t serial_ = 0;
};

absl::Status Fill(PartReader& parts, const fs::path& folder) {
  ASSIGN_OR_RETURN(const std::unique_ptr<Store> store, Store::Open(folder, {}));
  for (bool last = false; !last;) {
    ASSIGN_OR_RETURN(pb::BackupPart part, parts.Next());
    Changes changes;
    for (int at = 0; at < part.keys_size(); ++at)
      changes.PutRaw(std::move(*part.mutable_keys(at)), std::move(*part.mutable_values(at)));
    RETURN_IF_ERROR(store->PrepareToCommit());
    RETURN_IF_ERROR(store->Commit(changes));
    last = part.last();
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status WriteBackup(const Snapshot& store, Snapshot::Visitor<std::string_view> write) {
  RETURN_IF_ERROR(write(Heading()));
  pb::BackupPart part;
  size_t bytes = 0;
  const auto close_part = [&] {
    pb::Chunk chunk;
    chunk.set_data(CompressNoise(part.SerializeAsString()));
    part.clear_keys();
    part.clear_values();
    part.set_serial(part.serial() + 1);
    bytes = 0;
    return write(Frame(chunk));
  };
  RETURN_IF_ERROR(store.ForEachEntry([&](std::string_view key, std::string_view value) {
    part.add_keys(key.data(), key.size());
    part.add_values(value.data(), value.size());
    return (bytes += key.size() + value.size()) < kPartBytes ? absl::OkStatus() : close_part();
  }));
  part.set_last(true);
  return close_part();
}

absl::Status RestoreBackup(const File& backup, const fs::path& folder) {
  PartReader parts(backup);
  RETURN_IF_ERROR(parts.ReadHeading());
  const fs::path draft = folder / "restoring";
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    // The first two are left by a restore that was cut off.
    const fs::path name = entry->path().filename();
    if (name != "lock" && name != draft.filename() && name != "lost+found") {
      return Error(Code::kFailedPrecondition, "{} is not empty. Name a new folder",
                   folder.string());
    }
  }
  ASSIGN_OR_RETURN(const File claim, ClaimFolder(folder));
  fs::remove_all(draft, error);
  absl::Status status = Fill(parts, draft);
  if (status.ok() && rename((draft / kDatabaseFolder).c_str(), (folder / kDatabaseFolder).c_str()))
    status = SystemError(folder.string());
  fs::remove_all(draft, error);
  RETURN_IF_ERROR(status);
  return EnsureFormat(folder, "store", kStoreVersion);
}

}  // namespace steptrace
