// Lists the files in a folder and its subfolders.
#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "absl/status/status.h"

namespace steptrace {

// Enough to tell that a file has changed.
struct FileVersion {
  uint64_t size = 0;
  int64_t modified_ns = 0;

  bool operator==(const FileVersion&) const = default;
};

struct ListedFile {
  std::filesystem::path path;
  // The folder that was asked for, or the parent of a file that was.
  std::filesystem::path root;
  FileVersion version;
  // Whether it was asked for by name.
  bool named = false;
  // Why the path cannot be listed, if so.
  absl::Status status;
};

// Appends `path` if it is a file, else the files under it, in order of name. Follows links, visits
// no folder twice, and passes over hidden names and the folder `excluded`.
void ListFiles(const std::filesystem::path& path, const std::filesystem::path& excluded,
               std::vector<ListedFile>& files);

}  // namespace steptrace
