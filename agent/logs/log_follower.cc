#include "agent/logs/log_follower.h"

#include <fcntl.h>
#include <glob.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>

#include "agent/logs/log_reader.h"
#include "trace/file.h"
#include "trace/status.h"
#include "trace/text.h"

namespace steptrace {
namespace {

namespace fs = std::filesystem;

constexpr size_t kReadBytes = size_t{1} << 20;
constexpr size_t kRememberedBytes = 256;
// A writer keeps to a file that was rotated away until it is told to reopen its log.
constexpr auto kRotationGrace = std::chrono::seconds(30);

std::vector<fs::path> Expand(const std::string& pattern) {
  glob_t found = {};
  glob(pattern.c_str(), GLOB_BRACE, nullptr, &found);
  std::vector<fs::path> paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  return paths;
}

}  // namespace

class LogFollower::Followed {
 public:
  Followed(File file, fs::path root, fs::path path, const LogRules& rules)
      : file_(std::move(file)), root_(std::move(root)), path_(std::move(path)), rules_(rules) {}

  // False if the delivery was stopped.
  bool ReadOn(std::string& buffer, Deliver deliver) {
    while (true) {
      // The bytes before the offset are read again. If they changed, the file was truncated, even
      // if it has since grown past where it was.
      const absl::StatusOr<size_t> size = file_.ReadAt(offset_ - last_bytes_.size(), buffer);
      if (!size.ok() && std::exchange(failed_, true)) return true;
      if (!size.ok()) {
        spdlog::warn("{}: {}", Printable(path_.string()), Message(size.status()));
        return true;
      }
      const std::string_view bytes(buffer.data(), *size);
      if (!bytes.starts_with(last_bytes_)) {
        spdlog::info("{} was truncated, and is read from its start", Printable(path_.string()));
        if (!Finish(deliver)) return false;
        continue;
      }
      if (bytes.size() == last_bytes_.size()) return true;
      if (reader_ == nullptr)
        reader_ = std::make_unique<LogReader>(rules_, path_.filename().string());
      reader_->Feed(bytes.substr(last_bytes_.size()));
      offset_ += bytes.size() - last_bytes_.size();
      last_bytes_ = bytes.substr(bytes.size() - std::min(bytes.size(), kRememberedBytes));
      if (!deliver(root_, path_, reader_->Take())) return false;
    }
  }

  bool Finish(Deliver deliver) {
    offset_ = 0;
    last_bytes_.clear();
    const std::unique_ptr<LogReader> reader = std::move(reader_);
    if (reader == nullptr) return true;
    reader->Finish();
    return deliver(root_, path_, reader->Take());
  }

  std::chrono::steady_clock::time_point last_listed;

 private:
  const File file_;
  const fs::path root_;
  const fs::path path_;
  const LogRules& rules_;
  std::unique_ptr<LogReader> reader_;
  uint64_t offset_ = 0;
  std::string last_bytes_;
  bool failed_ = false;
};

LogFollower::LogFollower(std::vector<std::string> patterns, std::shared_ptr<const LogRules> rules)
    : patterns_(std::move(patterns)), rules_(std::move(rules)) {}
LogFollower::~LogFollower() = default;

void LogFollower::Poll(Deliver deliver) {
  const auto now = std::chrono::steady_clock::now();
  for (const std::string& pattern : patterns_) {
    const fs::path root =
        fs::absolute(pattern.substr(0, pattern.find_first_of("*?[{")) + "x").parent_path();
    for (const fs::path& path : Expand(pattern)) {
      struct stat info = {};
      // A rotated log that was then compressed has been read already.
      if (path.extension() == ".gz" || path.extension() == ".zst" ||
          stat(path.c_str(), &info) != 0 || !S_ISREG(info.st_mode))
        continue;
      const std::pair identity(info.st_dev, info.st_ino);
      if (!files_.contains(identity)) {
        absl::StatusOr<File> file = File::Open(path, O_RDONLY);
        if (!file.ok()) {
          if (unreadable_.insert(path.string()).second)
            spdlog::warn("{}: {}", Printable(path.string()), Message(file.status()));
          continue;
        }
        spdlog::info("following {}", Printable(path.string()));
        files_[identity] = std::make_unique<Followed>(*std::move(file), root, path, *rules_);
      }
      files_[identity]->last_listed = now;
    }
  }
  std::string buffer(files_.empty() ? 0 : kReadBytes, '\0');
  for (auto entry = files_.begin(); entry != files_.end();) {
    Followed& file = *entry->second;
    const bool gone = now - file.last_listed > kRotationGrace;
    if (!file.ReadOn(buffer, deliver) || (gone && !file.Finish(deliver))) return;
    entry = gone ? files_.erase(entry) : std::next(entry);
  }
}

}  // namespace steptrace
