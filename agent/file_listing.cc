#include "agent/file_listing.h"

#include <sys/stat.h>

#include <algorithm>
#include <set>

#include "trace/status.h"
#include "trace/vocabulary.h"

namespace steptrace {
namespace {

namespace fs = std::filesystem;

using Visited = std::set<std::pair<dev_t, ino_t>>;

void Visit(const fs::path& path, const fs::path& root, Visited& visited,
           std::vector<ListedFile>& files) {
  const bool named = path == root;
  struct stat info = {};
  if (stat(path.c_str(), &info) != 0) {
    // In a folder, a file may vanish as we look, and a link may lead nowhere.
    if (named || errno != ENOENT)
      files.push_back({path, root, {}, named, SystemError("cannot open")});
    return;
  }
  if (!S_ISDIR(info.st_mode)) {
    // Opening a pipe that nobody asked for could block for ever.
    if (!named && !S_ISREG(info.st_mode)) return;
    files.push_back({path,
                     named ? fs::absolute(path).parent_path() : root,
                     {static_cast<uint64_t>(info.st_size),
                      info.st_mtim.tv_sec * kSecond + info.st_mtim.tv_nsec},
                     named});
    return;
  }
  if (!visited.emplace(info.st_dev, info.st_ino).second && !named) return;
  std::error_code error;
  std::vector<fs::path> entries;
  for (fs::directory_iterator entry(path, error), end; !error && entry != end;
       entry.increment(error)) {
    if (!entry->path().filename().native().starts_with('.')) entries.push_back(entry->path());
  }
  if (error) {
    files.push_back(
        {path, root, {}, named, Error(Code::kUnknown, "cannot list: {}", error.message())});
  }
  std::ranges::sort(entries);
  for (const fs::path& entry : entries) Visit(entry, root, visited, files);
}

}  // namespace

void ListFiles(const fs::path& path, const fs::path& excluded, std::vector<ListedFile>& files) {
  Visited visited;
  if (struct stat info = {}; stat(excluded.c_str(), &info) == 0)
    visited.emplace(info.st_dev, info.st_ino);
  Visit(path, path, visited, files);
}

}  // namespace steptrace
