#include "agent_link.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <algorithm>
#include <cstring>

#include "ring.h"

namespace steptrace::probe {
namespace {

// Anyone can make a socket under /tmp, and a ring is not for other users' eyes.
bool IsTrusted(int socket) {
  ucred peer = {};
  socklen_t size = sizeof peer;
  return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
         (peer.uid == 0 || peer.uid == geteuid());
}

bool Send(int socket, int descriptor) {
  char byte = 0;
  iovec data = {&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof descriptor)> control{};
  msghdr message = {};
  message.msg_iov = &data;
  message.msg_iovlen = 1;
  message.msg_control = control.data();
  message.msg_controllen = control.size();
  cmsghdr* rights = CMSG_FIRSTHDR(&message);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  rights->cmsg_len = CMSG_LEN(sizeof descriptor);
  std::memcpy(CMSG_DATA(rights), &descriptor, sizeof descriptor);
  return sendmsg(socket, &message, MSG_NOSIGNAL) == 1;
}

}  // namespace

AgentLink::Owned::Owned(int descriptor) : number(descriptor) {
  struct stat file = {};
  if (fstat(number, &file) != 0) return;
  device = file.st_dev;
  inode = file.st_ino;
}

bool AgentLink::Owned::IsOurs() const {
  const Owned now(number);
  return inode != 0 && now.inode == inode && now.device == device;
}

AgentLink::AgentLink(int ring) : paths_(ring::AgentSockets()), ring_(ring) {}

bool AgentLink::OfferTo(const std::string& path) {
  sockaddr_un address = {.sun_family = AF_UNIX};
  if (path.size() >= sizeof address.sun_path) return false;
  std::ranges::copy(path, address.sun_path);
  const int first = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (first < 0) return false;
  // It must not take the place of a standard stream that is closed.
  socket_ = Owned(fcntl(first, F_DUPFD_CLOEXEC, 3));
  close(first);
  if (connect(socket_.number, reinterpret_cast<sockaddr*>(&address), sizeof address) == 0 &&
      IsTrusted(socket_.number) && Send(socket_.number, ring_.number)) {
    return true;
  }
  close(socket_.number);
  return false;
}

void AgentLink::Offer() {
  State alone = kAlone;
  if (!state_.compare_exchange_strong(alone, kOffering)) return;
  const auto takes_it = [this](const std::string& path) { return OfferTo(path); };
  state_ = ring_.IsOurs() && std::ranges::any_of(paths_, takes_it) ? kTaken : kAlone;
}

void AgentLink::Watch(int milliseconds) {
  // An agent never writes, so any event on the socket is its end.
  pollfd watched = {state_ == kTaken ? socket_.number : -1, POLLIN, 0};
  if (poll(&watched, 1, milliseconds) <= 0) return;
  if (socket_.IsOurs()) close(socket_.number);
  state_ = kAlone;
  // An agent that hangs up at once must not make this thread spin.
  poll(nullptr, 0, milliseconds);
}

void AgentLink::CloseAll() {
  if (socket_.IsOurs()) close(socket_.number);
  if (ring_.IsOurs()) close(ring_.number);
}

}  // namespace steptrace::probe
