// What goes with an answer, as its trailing metadata. See query.proto.
#pragma once

#include <cstdint>
#include <set>
#include <string>

namespace grpc {
class ClientContext;
class ServerContext;
}  // namespace grpc

namespace steptrace {

struct Caveats {
  uint64_t expired_steps = 0;
  std::set<std::string> lacking;
  std::set<std::string> warnings;

  // The call must have ended.
  static Caveats Of(const grpc::ClientContext& call);
  void AddTo(grpc::ServerContext& call) const;
  void Add(const Caveats& more);
  // Empty if nothing is.
  std::string Lacking() const;
};

}  // namespace steptrace
