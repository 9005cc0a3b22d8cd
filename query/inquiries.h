// Lets calls in, and gives each its Inquiry.
#pragma once

#include <grpcpp/support/status.h>

#include <atomic>

#include "access/gate.h"
#include "query/shards.h"

namespace steptrace {

inline constexpr const char* kRelayKey = "steptrace-relay-bin";

// Thread-safe. The gate must outlive it.
class Inquiries {
 public:
  explicit Inquiries(const Gate& gate) : gate_(gate) {}

  // A call with a Relay needs the role peer in place of `role`. Sends the caveats.
  grpc::Status Serve(grpc::ServerContext& call, Role role, Snapshot::Visitor<Inquiry&> answer);

 private:
  const Gate& gate_;
  std::atomic<int> count_ = 0;
};

}  // namespace steptrace
