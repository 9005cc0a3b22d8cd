#include "cli/rpc_server.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/server_posix.h>

#include "access/rpc_gate.h"
#include "cli/grpc_setup.h"
#include "grpc/health/v1/health.pb.h"
#include "trace/rpc_status.h"

namespace steptrace {
namespace {

constexpr int kMaxRequestBytes = 16 << 20;

std::shared_ptr<grpc::ServerCredentials> CredentialsOf(const RpcServer::Options& options) {
  const bool guarded = options.gate != nullptr && options.gate->checks_credentials();
  std::shared_ptr<grpc::ServerCredentials> credentials;
  if (!options.tls.certificate.empty()) {
    grpc::experimental::TlsServerCredentialsOptions tls(nullptr);
    WatchTlsFiles(options.tls, tls);
    // A caller with no certificate is let in as far as the gate, for the health check's sake.
    if (!options.tls.authorities.empty())
      tls.set_cert_request_type(GRPC_SSL_REQUEST_CLIENT_CERTIFICATE_AND_VERIFY);
    credentials = grpc::experimental::TlsServerCredentials(tls);
  } else {
    // The first is plain TCP too, but the second cannot have a gate.
    credentials = guarded ? grpc::experimental::LocalServerCredentials(LOCAL_TCP)
                          : grpc::InsecureServerCredentials();
  }
  if (guarded) credentials->SetAuthMetadataProcessor(MakeOuterGate(*options.gate));
  return credentials;
}

void PrepareForConnections(grpc::ServerBuilder& builder) {
  // gRPC inflates a message in full before it looks at its size.
  for (const grpc_compression_algorithm algorithm : {GRPC_COMPRESS_DEFLATE, GRPC_COMPRESS_GZIP})
    builder.SetCompressionAlgorithmSupportStatus(algorithm, false);
  builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, 128);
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
    std::span<grpc::Service* const> services, const Options& options) {
  InitGrpcOnce();
  if (options.describes_itself) {
    grpc::EnableDefaultHealthCheckService(true);
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    // Naming it links its description in, for reflection to find.
    grpc::health::v1::HealthCheckRequest::descriptor();
  }
  std::unique_ptr<RpcServer> server(new RpcServer());
  grpc::ServerBuilder builder;
  builder.SetMaxReceiveMessageSize(kMaxRequestBytes);
  PrepareForConnections(builder);
  const std::string address = options.address ? options.address->ToString() : "this process";
  if (options.address) builder.AddListeningPort(address, CredentialsOf(options), &server->port_);
  for (grpc::Service* service : services) builder.RegisterService(service);
  server->server_ = builder.BuildAndStart();
  if (!server->server_) return Error(Code::kUnavailable, "cannot serve gRPC on {}", address);
  if (grpc::HealthCheckServiceInterface* health = server->server_->GetHealthCheckService();
      health != nullptr && options.address) {
    health->SetServingStatus("steptrace.v1.Ingest", true);
    health->SetServingStatus("steptrace.v1.Query", true);
  }
  return server;
}

// Agents never end their streams, so only queries gain from the wait.
RpcServer::~RpcServer() {
  if (server_) server_->Shutdown(DeadlineIn(std::chrono::milliseconds(500)));
}

std::shared_ptr<grpc::Channel> RpcServer::LocalChannel() const {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  return server_->InProcessChannel(arguments);
}

void RpcServer::Adopt(File socket) {
  grpc::AddInsecureChannelFromFd(server_.get(), socket.Release());
}

}  // namespace steptrace
