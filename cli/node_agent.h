// An agent with its gRPC service, and where such agents listen.
#pragma once

#include <filesystem>
#include <memory>

#include "agent/agent.h"
#include "cli/transport.h"

namespace steptrace {

// The folder for this user's sockets. It is made if need be, and refused if others could enter it.
absl::StatusOr<std::filesystem::path> UserFolder();

// The first place where probes look and this user may listen.
absl::StatusOr<std::filesystem::path> DefaultAgentSocket();

std::string HostName();

class NodeAgent {
 public:
  static absl::StatusOr<NodeAgent> Start(AgentOptions options);

  Agent& agent() { return *agent_; }

 private:
  std::unique_ptr<Agent> agent_;
  std::shared_ptr<grpc::Service> service_;
  std::unique_ptr<RpcServer> server_;
};

}  // namespace steptrace
