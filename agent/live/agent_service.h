// The Agent service of agent.proto.
#pragma once

#include <memory>
#include <string>

#include "agent/live/probe_server.h"

namespace grpc {
class Service;
}

namespace steptrace {

// It is served on the probes' socket path plus this.
inline constexpr const char* kServiceSocketSuffix = ".grpc";

// It acts for one user. The server and the spool must outlive the result. `collector` is what
// Describe tells.
std::shared_ptr<grpc::Service> MakeAgentService(ProbeServer& probes, Spool& spool, uid_t user,
                                                std::string collector);

}  // namespace steptrace
