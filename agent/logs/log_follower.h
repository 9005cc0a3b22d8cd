// Follows the logs that match some patterns, through rotation and truncation.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "agent/formats/format.h"

namespace steptrace {

// Each file is read from its start, also after a restart of the agent: what a log gives depends
// only on its content, so the collector knows what it has already. Not thread-safe.
class LogFollower {
 public:
  // `root` is the folder that the file's pattern starts from. False stops the poll.
  using Deliver = absl::FunctionRef<bool(const std::filesystem::path& root,
                                         const std::filesystem::path& file, Drafts drafts)>;

  LogFollower(std::vector<std::string> patterns, std::shared_ptr<const LogRules> rules);
  ~LogFollower();

  // Reads what has been written since the last poll.
  void Poll(Deliver deliver);

 private:
  class Followed;

  const std::vector<std::string> patterns_;
  const std::shared_ptr<const LogRules> rules_;
  // By device and inode, so that a file that is renamed is still itself.
  std::map<std::pair<dev_t, ino_t>, std::unique_ptr<Followed>> files_;
  std::set<std::string> unreadable_;
};

}  // namespace steptrace
