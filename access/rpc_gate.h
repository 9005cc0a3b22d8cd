// The gate, for gRPC's calls.
#pragma once

#include <memory>

#include "access/gate.h"

namespace grpc {
class AuthMetadataProcessor;
class ServerContextBase;
}  // namespace grpc

namespace steptrace {

Caller CallerOf(const grpc::ServerContextBase& context);

// Turns away unknown callers before their request is read, whatever the service, unless they ask
// for the health check. Each of our calls then checks its own role. The gate must outlive the
// result.
std::shared_ptr<grpc::AuthMetadataProcessor> MakeOuterGate(const Gate& gate);

}  // namespace steptrace
