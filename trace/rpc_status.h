// Between our failures and gRPC's, which have the same codes. Only for files that link gRPC.
#pragma once

#include <grpcpp/support/status.h>

#include "trace/status.h"

namespace steptrace {

inline grpc::Status ToGrpc(const absl::Status& status) {
  return {static_cast<grpc::StatusCode>(status.code()), Message(status)};
}

inline absl::Status FromGrpc(const grpc::Status& status) {
  return {static_cast<Code>(status.error_code()), status.error_message()};
}

}  // namespace steptrace
