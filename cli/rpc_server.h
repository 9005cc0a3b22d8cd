// gRPC servers, with the settings that we need.
#pragma once

#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "access/gate.h"
#include "access/tls.h"
#include "cli/address.h"
#include "trace/file.h"

namespace grpc {
class Channel;
class Server;
class Service;
}  // namespace grpc

namespace steptrace {

// Destroying it cancels the calls that are still going on, and waits for them to end.
class RpcServer {
 public:
  struct Options {
    // With none, it is reached only through LocalChannel and Adopt.
    std::optional<Address> address;
    // Whether it also serves health checks and reflection.
    bool describes_itself = false;
    TlsFiles tls;
    // Without TLS, one that checks credentials needs a loopback address. It must outlive the
    // server.
    const Gate* gate = nullptr;
  };

  // The services must outlive it.
  static absl::StatusOr<std::unique_ptr<RpcServer>> Start(std::span<grpc::Service* const> services,
                                                          const Options& options);
  ~RpcServer();

  int port() const { return port_; }
  std::shared_ptr<grpc::Channel> LocalChannel() const;
  // Serves a connection that has been accepted elsewhere, and does not block.
  void Adopt(File socket);

 private:
  RpcServer() = default;

  std::unique_ptr<grpc::Server> server_;
  int port_ = 0;
};

}  // namespace steptrace
