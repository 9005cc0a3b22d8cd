// What our gRPC servers and clients have in common.
#pragma once

#include <grpcpp/security/tls_credentials_options.h>

#include "access/tls.h"

namespace steptrace {

inline constexpr int kPingPeriodMs = 15'000;

// Call it before any other use of gRPC.
void InitGrpcOnce();

// A change to the files then counts for new connections, within a second or two.
void WatchTlsFiles(const TlsFiles& files, grpc::experimental::TlsCredentialsOptions& options);

}  // namespace steptrace
