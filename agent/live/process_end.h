// How a process that is not our child ended.
#pragma once

#include <optional>
#include <string>

#include "trace/file.h"

namespace steptrace {

// "exited with code 1" or "was killed by SIGKILL", from a status of wait(2). Empty for success.
std::string DescribeFailure(int wait_status);

// The process at the other end of a Unix socket. Linux tells how it ended from version 6.15.
class PeerProcess {
 public:
  explicit PeerProcess(const File& socket);

  bool IsKnownToRun() const;
  // Absent until its parent has waited for it, and wherever the kernel does not say.
  std::optional<int> WaitStatus() const;

 private:
  File pidfd_;
};

}  // namespace steptrace
