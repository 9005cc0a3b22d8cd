// An agent with its gRPC service, and where such agents listen.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <thread>

#include "agent/agent.h"
#include "agent/live/user_socket.h"
#include "cli/channel.h"
#include "cli/rpc_server.h"

namespace steptrace {

// The folder for this user's sockets. It is made if need be, and refused if others could enter it.
absl::StatusOr<std::filesystem::path> UserFolder();

// The first place where probes look and this user may listen.
absl::StatusOr<std::filesystem::path> DefaultAgentSocket();

std::string HostName();

class NodeAgent {
 public:
  static absl::StatusOr<std::unique_ptr<NodeAgent>> Start(AgentOptions options,
                                                          const Credentials& credentials);

  Agent& agent() { return *agent_; }

 private:
  // gRPC does not say which user a call is from, so each user's connections go to a server of their
  // own.
  struct UserServer {
    std::shared_ptr<grpc::Service> service;
    std::unique_ptr<RpcServer> server;
  };

  absl::Status Serve(UserConnection connection, const std::string& collector);

  std::unique_ptr<Agent> agent_;
  File listener_;
  std::map<uid_t, UserServer> servers_;
  std::jthread thread_;
};

}  // namespace steptrace
