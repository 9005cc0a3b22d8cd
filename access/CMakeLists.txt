add_library(steptrace_access STATIC gate.cc local_user.cc rpc_gate.cc secrets.cc tls.cc)
steptrace_target(steptrace_access)
target_link_libraries(steptrace_access
  PUBLIC steptrace_trace
  PRIVATE gRPC::grpc++ OpenSSL::SSL absl::strings spdlog::spdlog)
