#include "access/local_user.h"

#include <arpa/inet.h>
#include <unistd.h>

#include <array>
#include <vector>

#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "trace/file.h"
#include "trace/text.h"

namespace steptrace {

bool IsOurUser(const std::string& peer, int port) {
  const size_t colon = peer.rfind(':');
  if (colon == std::string::npos || colon < 5) return false;
  std::string host = absl::StrReplaceAll(peer.substr(5, colon - 5),
                                         {{"%5B", ""}, {"%5D", ""}, {"[", ""}, {"]", ""}});
  if (host != "::1" && !host.starts_with("127.")) return false;
  if (peer.starts_with("ipv4:")) host.insert(0, "::ffff:");
  std::array<uint32_t, 4> words = {};
  if (inet_pton(AF_INET6, host.c_str(), words.data()) != 1) return false;
  // As the kernel lists it among the sockets of IPv6. For those of IPv4, it gives only the last
  // word.
  const std::string address =
      fmt::format("{:08X}{:08X}{:08X}{:08X}:{:04X}", words[0], words[1], words[2], words[3],
                  ParseInteger(peer.substr(colon + 1)).value_or(0));
  const std::string our_port = fmt::format(":{:04X}", port);

  bool found = false;
  const std::vector<std::string> lines = absl::StrSplit(
      ReadWholeFile("/proc/net/tcp").value_or("") + ReadWholeFile("/proc/net/tcp6").value_or(""),
      '\n');
  for (const std::string& line : lines) {
    enum Column : uint8_t { kLocal = 1, kRemote = 2, kState = 3, kUser = 7 };
    const std::vector<std::string> columns = absl::StrSplit(line, ' ', absl::SkipEmpty());
    // A socket that has been closed is listed as root's.
    if (columns.size() <= kUser || !address.ends_with(columns[kLocal]) ||
        !columns[kRemote].ends_with(our_port) || columns[kState] != "01")
      continue;
    if (columns[kUser] != "0" && columns[kUser] != std::to_string(geteuid())) return false;
    found = true;
  }
  return found;
}

}  // namespace steptrace
