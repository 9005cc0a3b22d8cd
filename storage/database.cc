#include "storage/database.h"

#include <rocksdb/listener.h>
#include <rocksdb/merge_operator.h>
#include <rocksdb/table.h>
#include <rocksdb/write_batch.h>
#include <spdlog/spdlog.h>

#include <array>
#include <cstdarg>
#include <cstdio>

#include "storage/keys.h"
#include "trace/folder.h"
#include "trace/status.h"

namespace steptrace {
namespace {

// Serialized messages that are put end to end parse as one, with their lists joined. So the ranks
// of a step are folded together without reading what is there.
class Concatenate : public rocksdb::MergeOperator {
 public:
  const char* Name() const override { return "steptrace.Concatenate"; }

  bool FullMergeV2(const MergeOperationInput& in, MergeOperationOutput* out) const override {
    out->new_value = in.existing_value != nullptr ? in.existing_value->ToString() : "";
    for (const rocksdb::Slice& part : in.operand_list) out->new_value += part.ToStringView();
    return true;
  }

  bool PartialMergeMulti(const rocksdb::Slice& /*key*/, const std::deque<rocksdb::Slice>& parts,
                         std::string* out, rocksdb::Logger* /*logger*/) const override {
    out->clear();
    for (const rocksdb::Slice& part : parts) *out += part.ToStringView();
    return true;
  }
};

// Debian builds RocksDB with assertions on, and two of its helpers trip one on a full disk: its own
// log file, and its automatic recovery. This and the next class replace them.
class ErrorLog : public rocksdb::Logger {
 public:
  ErrorLog() : rocksdb::Logger(rocksdb::ERROR_LEVEL) {}

  void Logv(const char* /*format*/, va_list /*arguments*/) override {}
  void Logv(rocksdb::InfoLogLevel level, const char* format, va_list arguments) override {
    if (level != rocksdb::ERROR_LEVEL && level != rocksdb::FATAL_LEVEL) return;
    std::array<char, 512> line{};
    std::vsnprintf(line.data(), line.size(), format, arguments);
    spdlog::error("RocksDB: {}", line.data());
  }
};

class NoAutomaticRecovery : public rocksdb::EventListener {
 public:
  void OnErrorRecoveryBegin(rocksdb::BackgroundErrorReason /*reason*/, rocksdb::Status /*error*/,
                            bool* recover) override {
    *recover = false;
  }
};

rocksdb::DBOptions DatabaseOptions(Database::Mode mode, uint64_t max_bytes) {
  rocksdb::DBOptions options;
  options.create_if_missing = mode == Database::Mode::kWrite;
  options.create_missing_column_families = true;
  options.info_log = std::make_shared<ErrorLog>();
  options.listeners.push_back(std::make_shared<NoAutomaticRecovery>());
  // The default stops at damage in the middle of the log, and silently loses what follows.
  if (mode != Database::Mode::kSalvage)
    options.wal_recovery_mode = rocksdb::WALRecoveryMode::kTolerateCorruptedTailRecords;
  options.max_manifest_file_size = std::min(max_bytes / 32, uint64_t{16} << 20);
  options.allow_concurrent_memtable_write = false;
  options.allow_fallocate = false;
  options.max_total_wal_size = std::min(max_bytes / 16, uint64_t{192} << 20);
  options.max_file_opening_threads = 1;
  options.stats_dump_period_sec = 0;
  options.stats_persist_period_sec = 0;
  return options;
}

std::vector<rocksdb::ColumnFamilyDescriptor> Families(uint64_t max_bytes) {
  rocksdb::ColumnFamilyOptions records;
  // Writes wait when two are full. Nothing else bounds the log behind a slow flush.
  records.write_buffer_size = std::min(max_bytes / 16, uint64_t{64} << 20);
  // Most of the bytes are compressed already, so only the last level is worth a harder try.
  records.compression = rocksdb::kLZ4Compression;
  records.bottommost_compression = rocksdb::kZSTD;
  rocksdb::BlockBasedTableOptions table;
  table.block_size = size_t{16} << 10;
  records.table_factory.reset(rocksdb::NewBlockBasedTableFactory(table));

  rocksdb::ColumnFamilyOptions blocks = records;
  blocks.enable_blob_files = true;
  // What is left of an expired block must not keep a blob file alive.
  blocks.min_blob_size = 64;
  blocks.enable_blob_garbage_collection = true;
  // By default every compaction rewrites the oldest quarter of all blob files, garbage or not.
  // Whoever deletes blocks must compact with a cutoff of their own.
  blocks.blob_garbage_collection_age_cutoff = 0;
  records.merge_operator = std::make_shared<Concatenate>();
  return {{rocksdb::kDefaultColumnFamilyName, records}, {"blocks", blocks}};
}

}  // namespace

absl::StatusOr<std::unique_ptr<Database>> Database::Open(const std::filesystem::path& folder,
                                                         Mode mode, uint64_t max_bytes) {
  const uint64_t acknowledged = SequenceMark::Read(folder);
  // Opening for writing would delete the log, and with it any hope of repair.
  if (mode == Mode::kWrite && acknowledged > 0)
    RETURN_IF_ERROR(Open(folder, Mode::kReadOnly, max_bytes).status());
  if (mode != Mode::kReadOnly) RETURN_IF_ERROR(MakePrivateFolder(folder));
  std::unique_ptr<Database> database(new Database());
  const rocksdb::DBOptions options = DatabaseOptions(mode, max_bytes);
#if ROCKSDB_MAJOR >= 10
  std::unique_ptr<rocksdb::DB> db;
#else
  rocksdb::DB* db = nullptr;
#endif
  RETURN_IF_ERROR(FromRocksDb(
      mode == Mode::kReadOnly
          ? rocksdb::DB::OpenForReadOnly(options, folder, Families(max_bytes), &database->families_,
                                         &db)
          : rocksdb::DB::Open(options, folder, Families(max_bytes), &database->families_, &db)));
  database->db_ = std::unique_ptr<rocksdb::DB>(std::move(db));  // NOLINT(*-move-const-arg)
  const uint64_t found = database->db_->GetLatestSequenceNumber();
  if (found < acknowledged && mode != Mode::kSalvage) {
    return Error(Code::kDataLoss, "its log lacks the last {} records that were acknowledged",
                 acknowledged - found);
  }
  if (mode == Mode::kReadOnly) return database;
  ASSIGN_OR_RETURN(database->mark_, SequenceMark::Open(folder));
  if (mode == Mode::kSalvage) database->mark_->Set(0);
  return database;
}

Database::~Database() {
  if (!db_) return;
  for (rocksdb::ColumnFamilyHandle* family : families_) db_->DestroyColumnFamilyHandle(family);
}

rocksdb::ColumnFamilyHandle* Database::FamilyOf(std::string_view key) const {
  return families_[key.starts_with(static_cast<char>(KeyKind::kBlock)) ? 1 : 0];
}

absl::StatusOr<uint64_t> Database::Write(const Changes& changes) const {
  size_t bytes = 0;
  std::vector<std::reference_wrapper<const Changes::Entry>> entries(changes.entries_.begin(),
                                                                    changes.entries_.end());
  for (const Changes::Entry& entry : entries) bytes += entry.key.size() + entry.value.size() + 16;
  // RocksDB inserts each key starting from the place of the last, so keys in order go in faster.
  std::ranges::stable_sort(entries, {}, &Changes::Entry::key);
  rocksdb::WriteBatch batch(bytes);
  for (const Changes::Entry& entry : entries) {
    rocksdb::ColumnFamilyHandle* family = FamilyOf(entry.key);
    RETURN_IF_ERROR(FromRocksDb(
        entry.action == Changes::Action::kPut   ? batch.Put(family, entry.key, entry.value)
        : entry.action == Changes::Action::kAdd ? batch.Merge(family, entry.key, entry.value)
                                                : batch.Delete(family, entry.key)));
  }
  for (const auto& [first, after] : changes.deleted_ranges_)
    RETURN_IF_ERROR(FromRocksDb(batch.DeleteRange(FamilyOf(first), first, after)));
  rocksdb::WriteOptions synced;
  synced.sync = true;
  RETURN_IF_ERROR(FromRocksDb(db_->Write(synced, &batch)));
  mark_->Set(db_->GetLatestSequenceNumber());
  return batch.GetDataSize();
}

absl::Status Database::Flush() const { return FromRocksDb(db_->Flush({}, families_)); }

absl::Status FromRocksDb(const rocksdb::Status& status) {
  if (status.ok()) return absl::OkStatus();
  const Code code = status.IsNoSpace()      ? Code::kResourceExhausted
                    : status.IsCorruption() ? Code::kDataLoss
                                            : Code::kInternal;
  return {code, status.ToString()};
}

}  // namespace steptrace
