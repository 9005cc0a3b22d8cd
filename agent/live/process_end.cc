#include "agent/live/process_end.h"

#include <fmt/core.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <cstring>

namespace steptrace {
namespace {

// These are newer than Debian 12's headers: SO_PEERPIDFD, and PIDFD_GET_INFO's first version.
constexpr int kPeerPidfd = 77;
struct PidfdInfo {
  uint64_t mask;
  uint64_t cgroup;
  std::array<uint32_t, 11> ids;
  int32_t wait_status;
};
constexpr auto kGetInfo = _IOWR(0xff, 11, PidfdInfo);
constexpr uint64_t kExitInfo = 1 << 3;

}  // namespace

std::string DescribeFailure(int wait_status) {
  if (!WIFSIGNALED(wait_status))
    return wait_status == 0 ? "" : fmt::format("exited with code {}", WEXITSTATUS(wait_status));
  // glibc has sigabbrev_np only from 2.32.
  static constexpr auto kNames = std::to_array<std::string_view>(
      {"HUP",  "INT",  "QUIT", "ILL",    "TRAP",   "ABRT",  "BUS",  "FPE",  "KILL", "USR1", "SEGV",
       "USR2", "PIPE", "ALRM", "TERM",   "STKFLT", "CHLD",  "CONT", "STOP", "TSTP", "TTIN", "TTOU",
       "URG",  "XCPU", "XFSZ", "VTALRM", "PROF",   "WINCH", "POLL", "PWR",  "SYS"});
  const size_t signal = WTERMSIG(wait_status);
  return signal <= kNames.size() ? fmt::format("was killed by SIG{}", kNames[signal - 1])
                                 : fmt::format("was killed by signal {}", signal);
}

PeerProcess::PeerProcess(const File& socket) {
  int pidfd = -1;
  socklen_t size = sizeof pidfd;
  if (getsockopt(socket.descriptor(), SOL_SOCKET, kPeerPidfd, &pidfd, &size) == 0)
    pidfd_ = File(pidfd);
}

bool PeerProcess::IsKnownToRun() const {
  pollfd ended = {pidfd_.descriptor(), POLLIN, 0};
  return ended.fd >= 0 && poll(&ended, 1, 0) == 0;
}

std::optional<int> PeerProcess::WaitStatus() const {
  PidfdInfo info = {.mask = kExitInfo};
  if (ioctl(pidfd_.descriptor(), kGetInfo, &info) != 0 || (info.mask & kExitInfo) == 0)
    return std::nullopt;
  return info.wait_status;
}

}  // namespace steptrace
