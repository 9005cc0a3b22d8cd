#include "cli/channel.h"

#include <arpa/inet.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/support/client_interceptor.h>

#include "access/secrets.h"
#include "cli/grpc_setup.h"
#include "trace/status.h"
#include "trace/text.h"

namespace steptrace {
namespace {

namespace experimental = grpc::experimental;

constexpr int kPingTimeoutMs = 15'000;

bool IsOnThisHost(const std::string& address) {
  const std::string host = address.substr(0, address.rfind(':'));
  in_addr numeric = {};
  return address.starts_with("unix:/") || host == "localhost" || host == "[::1]" ||
         (host.starts_with("127.") && inet_pton(AF_INET, host.c_str(), &numeric) == 1);
}

// gRPC's own call credentials work only over TLS, and a token may also be used on loopback.
class TokenAdder : public experimental::Interceptor {
 public:
  explicit TokenAdder(absl::StatusOr<std::string> token) : token_(std::move(token)) {}

  void Intercept(experimental::InterceptorBatchMethods* call) override {
    if (token_.ok() && call->QueryInterceptionHookPoint(
                           experimental::InterceptionHookPoints::PRE_SEND_INITIAL_METADATA))
      call->GetSendInitialMetadata()->emplace("authorization", "Bearer " + *token_);
    call->Proceed();
  }

 private:
  const absl::StatusOr<std::string> token_;
};

class TokenAdders : public experimental::ClientInterceptorFactoryInterface {
 public:
  explicit TokenAdders(std::string file) : file_(std::move(file)) {}

  experimental::Interceptor* CreateClientInterceptor(
      experimental::ClientRpcInfo* /*call*/) override {
    return new TokenAdder(ReadToken(file_));
  }

 private:
  const std::string file_;
};

}  // namespace

absl::Status Credentials::Check() const {
  if (files.certificate.empty() != files.key.empty())
    return absl::InvalidArgumentError("--client-cert and --client-key go together");
  if (!files.certificate.empty() || !files.authorities.empty())
    RETURN_IF_ERROR(LoadTls(files).status());
  return token_file.empty() ? absl::OkStatus() : ReadToken(token_file).status();
}

bool Credentials::UsesTls(const std::string& address) const {
  return !address.starts_with("unix:/") &&
         (tls || !files.certificate.empty() || !files.authorities.empty() ||
          (!token_file.empty() && !IsOnThisHost(address)));
}

std::vector<std::string> Credentials::Words() const {
  std::vector<std::string> words;
  if (tls) words.emplace_back("--tls");
  for (const auto& [flag, file] : {std::pair{"--tls-ca", files.authorities},
                                   {"--client-cert", files.certificate},
                                   {"--client-key", files.key},
                                   {"--token-file", token_file}}) {
    if (!file.empty()) words.insert(words.end(), {flag, file});
  }
  return words;
}

std::shared_ptr<grpc::Channel> OpenChannel(const std::string& address,
                                           const Credentials& credentials) {
  InitGrpcOnce();
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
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
  std::shared_ptr<grpc::ChannelCredentials> transport = grpc::InsecureChannelCredentials();
  if (credentials.UsesTls(address)) {
    experimental::TlsChannelCredentialsOptions options;
    WatchTlsFiles(credentials.files, options);
    transport = experimental::TlsCredentials(options);
  }
  std::vector<std::unique_ptr<experimental::ClientInterceptorFactoryInterface>> interceptors;
  if (!credentials.token_file.empty())
    interceptors.push_back(std::make_unique<TokenAdders>(credentials.token_file));
  return experimental::CreateCustomChannelWithInterceptors(address, transport, arguments,
                                                           std::move(interceptors));
}

std::vector<std::shared_ptr<grpc::Channel>> OpenChannels(const std::string& addresses,
                                                         const Credentials& credentials) {
  std::vector<std::shared_ptr<grpc::Channel>> channels;
  for (const std::string& address : SplitList(addresses))
    channels.push_back(OpenChannel(address, credentials));
  return channels;
}

}  // namespace steptrace
