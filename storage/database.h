// An open RocksDB, with our options and column families. Only storage/ includes this.
#pragma once

#include <rocksdb/db.h>

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "storage/changes.h"
#include "storage/sequence_mark.h"

namespace steptrace {

class Database {
 public:
  // A read-only database needs no free space, and does not see later writes. The last mode is for
  // writing too, and drops what follows any damage in the log.
  enum class Mode : uint8_t { kWrite, kReadOnly, kSalvage };

  // Fails with kDataLoss, and changes nothing, if a write that was acknowledged is missing. Its
  // logs take only a small part of `max_bytes`.
  static absl::StatusOr<std::unique_ptr<Database>> Open(const std::filesystem::path& folder,
                                                        Mode mode, uint64_t max_bytes = UINT64_MAX);
  ~Database();

  rocksdb::DB& db() const { return *db_; }
  // Blocks have a column family of their own, and all else shares the default one.
  rocksdb::ColumnFamilyHandle* FamilyOf(std::string_view key) const;

  std::span<rocksdb::ColumnFamilyHandle* const> families() const { return families_; }

  // In one synced batch, whose size it returns.
  absl::StatusOr<uint64_t> Write(const Changes& changes) const;
  // Empties the log into tables, so that the next opening need not replay it.
  absl::Status Flush() const;

 private:
  Database() = default;

  std::unique_ptr<rocksdb::DB> db_;
  std::vector<rocksdb::ColumnFamilyHandle*> families_;
  std::optional<SequenceMark> mark_;
};

absl::Status FromRocksDb(const rocksdb::Status& status);

}  // namespace steptrace
