#include "cli/address.h"

#include <netdb.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <memory>

#include "trace/status.h"
#include "trace/text.h"

namespace steptrace {
namespace {

using AddressList = std::unique_ptr<addrinfo, decltype(&freeaddrinfo)>;

absl::StatusOr<AddressList> Lookup(std::string host, int port) {
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  const addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found)) {
    return Error(Code::kInvalidArgument, "cannot resolve \"{}\": {}", host, gai_strerror(error));
  }
  return AddressList(found, freeaddrinfo);
}

}  // namespace

absl::StatusOr<Address> ResolveListenAddress(const std::string& text) {
  const size_t colon = text.rfind(':');
  const int64_t port =
      colon == std::string::npos ? -1 : ParseInteger(text.substr(colon + 1)).value_or(-1);
  if (port < 0 || port > 65535) {
    return Error(Code::kInvalidArgument, "\"{}\" is not HOST:PORT, such as 127.0.0.1:7710", text);
  }
  ASSIGN_OR_RETURN(const AddressList list,
                   Lookup(colon == 0 ? "0.0.0.0" : text.substr(0, colon), static_cast<int>(port)));
  const addrinfo* chosen = list.get();
  for (const addrinfo* entry = chosen; entry != nullptr; entry = entry->ai_next) {
    if (entry->ai_family == AF_INET && chosen->ai_family != AF_INET) chosen = entry;
  }
  std::array<char, NI_MAXHOST> numeric{};
  getnameinfo(chosen->ai_addr, chosen->ai_addrlen, numeric.data(), numeric.size(), nullptr, 0,
              NI_NUMERICHOST);
  const std::string host = numeric.data();
  return Address{chosen->ai_family == AF_INET6 ? "[" + host + "]" : host, static_cast<int>(port),
                 host == "::1" || host.starts_with("127.")};
}

absl::Status CheckCanListen(const Address& address, std::string_view if_in_use) {
  ASSIGN_OR_RETURN(const AddressList list, Lookup(address.host, address.port));
  const std::string context = "cannot listen on " + address.ToString();
  const int probe = socket(list->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (probe < 0) return SystemError(context);
  const int on = 1;
  setsockopt(probe, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  absl::Status status;
  if (bind(probe, list->ai_addr, list->ai_addrlen) != 0) {
    status = errno != EADDRINUSE ? SystemError(context)
                                 : Error(Code::kAlreadyExists, "{}: the port is already in use, {}",
                                         context, if_in_use);
  }
  close(probe);
  return status;
}

}  // namespace steptrace
