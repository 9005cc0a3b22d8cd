// gRPC servers and channels, with the settings that we need.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "cli/address.h"

namespace grpc {
class Channel;
class Server;
class Service;
}  // namespace grpc

namespace steptrace {

// Destroying it cancels the calls that are still going on, and waits for them to end.
class RpcServer {
 public:
  // With an address, it also serves health checks and reflection. With none, it can be reached only
  // through LocalChannel. The services must outlive it.
  static absl::StatusOr<std::unique_ptr<RpcServer>> Start(std::span<grpc::Service* const> services,
                                                          const Address* address);
  ~RpcServer();

  int port() const { return port_; }
  std::shared_ptr<grpc::Channel> LocalChannel() const;

 private:
  RpcServer() = default;

  std::unique_ptr<grpc::Server> server_;
  int port_ = 0;
};

// Each channel has a connection of its own.
std::shared_ptr<grpc::Channel> OpenChannel(const std::string& address);

}  // namespace steptrace
