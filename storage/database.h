// An open RocksDB, with our options and column families. Only storage/ includes this.
#pragma once

#include <rocksdb/db.h>

#include <filesystem>
#include <memory>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace steptrace {

class Database {
 public:
  // A read-only database needs no free space, and does not see later writes.
  static absl::StatusOr<std::unique_ptr<Database>> Open(const std::filesystem::path& folder,
                                                        bool read_only);
  ~Database();

  rocksdb::DB& db() const { return *db_; }
  // Blocks have a column family of their own, and all else shares the default one.
  rocksdb::ColumnFamilyHandle* FamilyOf(std::string_view key) const;

  // Empties the log into tables, so that the next opening need not replay it.
  absl::Status Flush() const;

 private:
  Database() = default;

  std::unique_ptr<rocksdb::DB> db_;
  std::vector<rocksdb::ColumnFamilyHandle*> families_;
};

absl::Status FromRocksDb(const rocksdb::Status& status);

}  // namespace steptrace
