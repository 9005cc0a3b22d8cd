#include "cli/transport.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/health_check_service_interface.h>
#include <sys/stat.h>

#include <cstdlib>

#include "absl/synchronization/mutex.h"
#include "grpc/health/v1/health.pb.h"
#include "trace/status.h"

namespace steptrace {
namespace {

constexpr int kMaxRequestBytes = 16 << 20;
constexpr int kPingPeriodMs = 15'000;
constexpr int kPingTimeoutMs = 15'000;

// gRPC logs each failure that it also returns, and we report those in our own words. It is never
// shut down, because that can make a command wait for its threads at exit.
void InitGrpcOnce() {
  [[maybe_unused]] static const bool done = [] {
    setenv("GRPC_VERBOSITY", "NONE", 0);
    // Debian leaves this debugging aid on, and it slows every lock that gRPC takes.
    absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
    grpc_init();
    return true;
  }();
}

grpc::ChannelArguments ClientArguments() {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  return arguments;
}

void Listen(const Address& address, int* port, grpc::ServerBuilder& builder) {
  builder.AddListeningPort(address.ToString(), grpc::InsecureServerCredentials(), port);
  // By default a second collector would bind the same port, and take half of the agents.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  // With this on, gRPC buffers without limit for a reader that has stopped.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS,
                             kPingPeriodMs / 2);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 4 * kPingPeriodMs);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  grpc::ResourceQuota quota;
  builder.SetResourceQuota(quota.Resize(size_t{256} << 20));
}

}  // namespace

absl::StatusOr<std::unique_ptr<RpcServer>> RpcServer::Start(
    std::span<grpc::Service* const> services, const Address* address) {
  InitGrpcOnce();
  if (address != nullptr) {
    grpc::EnableDefaultHealthCheckService(true);
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    // Naming it links its description in, for reflection to find.
    grpc::health::v1::HealthCheckRequest::descriptor();
  }
  std::unique_ptr<RpcServer> server(new RpcServer());
  grpc::ServerBuilder builder;
  builder.SetMaxReceiveMessageSize(kMaxRequestBytes);
  if (address != nullptr) Listen(*address, &server->port_, builder);
  for (grpc::Service* service : services) builder.RegisterService(service);
  server->server_ = builder.BuildAndStart();
  if (!server->server_) {
    return Error(Code::kUnavailable, "cannot serve gRPC on {}",
                 address != nullptr ? address->ToString() : "this process");
  }
  if (address != nullptr && !address->path.empty()) {
    if (chmod(address->path.c_str(), 0600) != 0) return SystemError(address->path);
  } else if (grpc::HealthCheckServiceInterface* health = server->server_->GetHealthCheckService()) {
    health->SetServingStatus("steptrace.v1.Ingest", true);
    health->SetServingStatus("steptrace.v1.Query", true);
  }
  return server;
}

// Agents never end their streams, so only queries gain from the wait.
RpcServer::~RpcServer() {
  if (server_) server_->Shutdown(std::chrono::system_clock::now() + std::chrono::milliseconds(500));
}

std::shared_ptr<grpc::Channel> RpcServer::LocalChannel() const {
  return server_->InProcessChannel(ClientArguments());
}

std::shared_ptr<grpc::Channel> OpenChannel(const std::string& address) {
  InitGrpcOnce();
  grpc::ChannelArguments arguments = ClientArguments();
  // A proxy that is set for the web would otherwise be used even for loopback.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, kPingPeriodMs);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kPingTimeoutMs);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 200);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 3000);
  // Despite its name, this is the time allowed for connecting.
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, 5000);
  return grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments);
}

}  // namespace steptrace
