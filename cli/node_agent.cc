#include "cli/node_agent.h"

#include <sys/stat.h>
#include <sys/utsname.h>

#include "agent/live/agent_service.h"
#include "trace/status.h"
#include "trace/text.h"

namespace steptrace {

namespace fs = std::filesystem;

absl::StatusOr<fs::path> UserFolder() {
  const std::string folder = ring::UserFolder();
  struct stat found = {};
  if ((mkdir(folder.c_str(), 0700) != 0 && errno != EEXIST) || lstat(folder.c_str(), &found) != 0)
    return SystemError("cannot make " + folder);
  if (!S_ISDIR(found.st_mode) || found.st_uid != geteuid() || (found.st_mode & 077) != 0) {
    return Error(Code::kPermissionDenied, "{} is not a private folder of this user. Remove it",
                 folder);
  }
  return folder;
}

absl::StatusOr<fs::path> DefaultAgentSocket() {
  const std::vector<std::string> sockets = ring::AgentSockets();
  const fs::path first = sockets.front();
  if (sockets.size() == 1 || access(first.parent_path().c_str(), W_OK) == 0) return first;
  RETURN_IF_ERROR(UserFolder().status());
  return sockets.back();
}

std::string HostName() {
  utsname system = {};
  uname(&system);
  return Printable(system.nodename);
}

absl::StatusOr<NodeAgent> NodeAgent::Start(AgentOptions options) {
  options.identity.default_host = HostName();
  NodeAgent node;
  ASSIGN_OR_RETURN(node.agent_, Agent::Start(options, OpenChannel(options.collector)));
  if (node.agent_->probes() == nullptr) return node;
  node.service_ = MakeAgentService(*node.agent_->probes(), node.agent_->spool(), options.collector);
  grpc::Service* const service = node.service_.get();
  const Address address = {.path = options.socket.string() + kServiceSocketSuffix};
  ASSIGN_OR_RETURN(node.server_, RpcServer::Start({&service, 1}, &address));
  return node;
}

}  // namespace steptrace
