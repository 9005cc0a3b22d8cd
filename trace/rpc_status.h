// Between our failures and times and gRPC's. Only for files that link gRPC.
#pragma once

#include <grpc/support/time.h>
#include <grpcpp/support/status.h>

#include <chrono>

#include "trace/status.h"

namespace steptrace {

inline grpc::Status ToGrpc(const absl::Status& status) {
  return {static_cast<grpc::StatusCode>(status.code()), Message(status)};
}

inline absl::Status FromGrpc(const grpc::Status& status) {
  return {static_cast<Code>(status.error_code()), status.error_message()};
}

// A deadline that a jump of the wall clock does not move.
inline gpr_timespec DeadlineIn(std::chrono::nanoseconds time) {
  return gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC),
                      gpr_time_from_nanos(time.count(), GPR_TIMESPAN));
}

// gRPC puts the cause last, after its own steps.
inline std::string CauseOfUnavailable(const std::string& message) {
  const size_t at = message.rfind(": ");
  return at == std::string::npos ? message : message.substr(at + 2);
}

}  // namespace steptrace
