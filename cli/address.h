// The addresses that servers listen on.
#pragma once

#include <string>

#include "absl/status/statusor.h"

namespace steptrace {

struct Address {
  // Numeric, and in brackets if it is IPv6.
  std::string host;
  int port = 0;
  bool loopback = false;
  // If set, it is a Unix socket in a private folder, and the rest does not count.
  std::string path;

  std::string ToString() const {
    return path.empty() ? host + ":" + std::to_string(port) : "unix:" + path;
  }
};

// Takes HOST:PORT. A name is resolved to one address here, because a server that is given several
// is content to get any of them, and would share a port with another collector.
absl::StatusOr<Address> ResolveListenAddress(const std::string& text);

// Fails with the cause if nothing can listen there now. Our servers' own errors do not give it.
absl::Status CheckCanListen(const Address& address, std::string_view if_in_use);

}  // namespace steptrace
