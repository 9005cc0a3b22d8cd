#include "cli/node_agent.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "agent/live/agent_service.h"
#include "trace/pause.h"
#include "trace/status.h"
#include "trace/text.h"

namespace steptrace {

namespace fs = std::filesystem;

absl::StatusOr<fs::path> UserFolder() {
  std::string folder = ring::UserFolder();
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
  fs::path first = sockets.front();
  if (sockets.size() == 1 || access(first.parent_path().c_str(), W_OK) == 0) return first;
  RETURN_IF_ERROR(UserFolder().status());
  return sockets.back();
}

std::string HostName() {
  utsname system = {};
  uname(&system);
  return Printable(system.nodename);
}

absl::StatusOr<std::unique_ptr<NodeAgent>> NodeAgent::Start(AgentOptions options,
                                                            const Credentials& credentials) {
  options.identity.default_host = HostName();
  auto node = std::make_unique<NodeAgent>();
  ASSIGN_OR_RETURN(node->agent_,
                   Agent::Start(options, OpenChannels(options.collector, credentials)));
  if (node->agent_->probes() == nullptr) return node;
  ASSIGN_OR_RETURN(node->listener_, ListenForUsers(options.socket.string() + kServiceSocketSuffix,
                                                   options.all_users));
  node->thread_ =
      std::jthread([self = node.get(), collector = options.collector](const std::stop_token& stop) {
        pollfd waiting = {self->listener_.descriptor(), POLLIN, 0};
        const std::stop_callback wake(stop, [&] { shutdown(waiting.fd, SHUT_RDWR); });
        while (poll(&waiting, 1, -1) != 0 && !stop.stop_requested()) {
          std::optional<UserConnection> connection = AcceptUser(self->listener_);
          if (!connection || !self->Serve(*std::move(connection), collector).ok())
            Pause(std::chrono::milliseconds(100), stop);
        }
      });
  return node;
}

absl::Status NodeAgent::Serve(UserConnection connection, const std::string& collector) {
  UserServer& own = servers_[connection.user];
  if (!own.server) {
    own.service = MakeAgentService(*agent_->probes(), agent_->spool(), connection.user, collector);
    grpc::Service* const service = own.service.get();
    ASSIGN_OR_RETURN(own.server, RpcServer::Start({&service, 1}, {.describes_itself = true}));
  }
  own.server->Adopt(std::move(connection.socket));
  return absl::OkStatus();
}

}  // namespace steptrace
