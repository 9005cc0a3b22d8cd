// A whole store as one file, and back. docs/formats.md gives the layout.
#pragma once

#include <filesystem>
#include <string_view>

#include "absl/status/statusor.h"
#include "storage/snapshot.h"
#include "trace/file.h"

namespace steptrace {

// What every backup starts with, before its version.
inline constexpr std::string_view kBackupMark = "steptrace backup ";

// Gives the file's bytes, piece by piece.
absl::Status WriteBackup(const Snapshot& store, Snapshot::Visitor<std::string_view> write);

// `folder` must be empty, or not exist. It holds a store only once all of the backup is in it.
absl::Status RestoreBackup(const File& backup, const std::filesystem::path& folder);

}  // namespace steptrace
