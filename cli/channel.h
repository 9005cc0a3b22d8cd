// Connections to a gRPC server, with the settings and the credentials that we need.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "access/tls.h"

namespace grpc {
class Channel;
}

namespace steptrace {

// It uses TLS if told to, if it has any of the files for that, or to take a token off this host.
struct Credentials {
  bool tls = false;
  TlsFiles files;
  // It is read again for each call.
  std::string token_file;

  // Fails with the cause if a file cannot be used.
  absl::Status Check() const;
  bool UsesTls(const std::string& address) const;
  // The flags that give another process the same.
  std::vector<std::string> Words() const;
};

// Each channel has a connection of its own.
std::shared_ptr<grpc::Channel> OpenChannel(const std::string& address,
                                           const Credentials& credentials = {});
// One for each address of a list, with commas between them.
std::vector<std::shared_ptr<grpc::Channel>> OpenChannels(const std::string& addresses,
                                                         const Credentials& credentials = {});

}  // namespace steptrace
