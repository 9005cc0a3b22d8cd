#include "storage/compaction.h"

#include "trace/status.h"

namespace steptrace {
namespace {

// RocksDB can rewrite only the oldest blob files. This gives the share of them to do next, which is
// zero if too little would be gained.
double ShareToRewrite(std::span<const rocksdb::BlobMetaData> files, double least_garbage,
                      uint64_t spare_bytes) {
  uint64_t bytes = 0;
  uint64_t garbage = 0;
  size_t worthwhile = 0;
  size_t affordable = 1;
  for (size_t at = 0; at < files.size(); ++at) {
    bytes += files[at].total_blob_bytes;
    garbage += files[at].garbage_blob_bytes;
    if (bytes - garbage <= spare_bytes) affordable = at + 1;
    if (files[at].garbage_blob_bytes > 0 &&
        static_cast<double>(garbage) >= least_garbage * static_cast<double>(bytes))
      worthwhile = at + 1;
  }
  if (worthwhile == 0) return 0;
  const double count = static_cast<double>(std::min(worthwhile, affordable)) + 0.5;
  return std::min(count / static_cast<double>(files.size()), 1.0);
}

}  // namespace

absl::Status Compact(const Database& database, const Reclaiming& what, uint64_t spare_bytes,
                     std::atomic<bool>& cancelled) {
  RETURN_IF_ERROR(database.Flush());
  rocksdb::DB& db = database.db();
  rocksdb::CompactRangeOptions options;
  options.exclusive_manual_compaction = false;
  options.bottommost_level_compaction = rocksdb::BottommostLevelCompaction::kForceOptimized;
  options.canceled = &cancelled;
  if (what.job.empty()) {
    for (rocksdb::ColumnFamilyHandle* family : database.families())
      RETURN_IF_ERROR(FromRocksDb(db.CompactRange(options, family, nullptr, nullptr)));
  } else {
    for (const KeyKind kind : kJobKinds) {
      const Key key(kind, what.job);
      const std::string end = key.End();
      const rocksdb::Slice from(key.bytes());
      const rocksdb::Slice to(end);
      RETURN_IF_ERROR(
          FromRocksDb(db.CompactRange(options, database.FamilyOf(key.bytes()), &from, &to)));
    }
  }

  rocksdb::ColumnFamilyHandle* const blocks = database.FamilyOf(Key(KeyKind::kBlock).bytes());
  options.blob_garbage_collection_policy = rocksdb::BlobGarbageCollectionPolicy::kForce;
  for (uint64_t last_oldest = 0;;) {
    rocksdb::ColumnFamilyMetaData family;
    db.GetColumnFamilyMetaData(blocks, &family);
    options.blob_garbage_collection_age_cutoff =
        ShareToRewrite(family.blob_files, what.least_garbage, spare_bytes);
    if (options.blob_garbage_collection_age_cutoff == 0 ||
        std::exchange(last_oldest, family.blob_files[0].blob_file_number) ==
            family.blob_files[0].blob_file_number)
      return absl::OkStatus();
    RETURN_IF_ERROR(FromRocksDb(db.CompactRange(options, blocks, nullptr, nullptr)));
  }
}

}  // namespace steptrace
