// Whose process is at the other end of a TCP connection over loopback.
#pragma once

#include <string>

namespace steptrace {

// Whether the connection from `peer`, as gRPC names it, to our `port` is of this user or of root.
bool IsOurUser(const std::string& peer, int port);

}  // namespace steptrace
