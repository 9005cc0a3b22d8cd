#include "agent/live/user_socket.h"

#include <pwd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "trace/status.h"
#include "trace/text.h"

namespace steptrace {

absl::StatusOr<File> ListenForUsers(const std::filesystem::path& path, bool all_users) {
  sockaddr_un address = {.sun_family = AF_UNIX};
  path.native().copy(address.sun_path, sizeof address.sun_path - 1);
  std::error_code ignored;
  if (std::filesystem::is_socket(path, ignored)) unlink(path.c_str());
  File listener(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (bind(listener.descriptor(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0 ||
      chmod(path.c_str(), all_users ? 0666 : 0600) != 0 ||
      listen(listener.descriptor(), SOMAXCONN) != 0) {
    return SystemError("cannot listen on " + path.string());
  }
  return listener;
}

std::optional<UserConnection> AcceptUser(const File& listener) {
  File socket(accept4(listener.descriptor(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  ucred peer = {};
  socklen_t size = sizeof peer;
  if (getsockopt(socket.descriptor(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0)
    return std::nullopt;
  return UserConnection{std::move(socket), peer.uid};
}

std::string JobPrefixOf(uid_t user) {
  if (user == 0 || user == geteuid()) return "";
  passwd entry = {};
  passwd* found = nullptr;
  std::array<char, 16384> texts;
  getpwuid_r(user, &entry, texts.data(), texts.size(), &found);
  return (found != nullptr ? Printable(entry.pw_name) : std::to_string(user)) + '/';
}

}  // namespace steptrace
