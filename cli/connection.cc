#include "cli/connection.h"

#include "cli/state_home.h"
#include "collector/collector.h"
#include "query/query_service.h"
#include "storage/store.h"
#include "trace/rpc_status.h"
#include "trace/status.h"
#include "trace/text.h"

namespace steptrace {

Connection::Connection(Target target) : target_(std::move(target)) {}
Connection::~Connection() = default;

absl::StatusOr<std::unique_ptr<Connection>> Connection::Open(const Target& target, Purpose purpose,
                                                             const Address* shared) {
  std::unique_ptr<Connection> connection(new Connection(target));
  if (target.data.empty()) {
    RETURN_IF_ERROR(target.credentials.Check());
    connection->channels_ = OpenChannels(target.collector, target.credentials);
    return connection;
  }
  absl::StatusOr<std::unique_ptr<Store>> store = Store::Open(
      target.data,
      {purpose == kQuery, target.temporary ? std::optional<uint64_t>(1U << 24) : std::nullopt});
  if (absl::IsAlreadyExists(store.status())) {
    return Error(Code::kAlreadyExists,
                 "{}. If that is a collector, use --collector in place of --data",
                 Message(store.status()));
  }
  ASSIGN_OR_RETURN(connection->store_, std::move(store));
  std::vector<grpc::Service*> services;
  if (purpose == kQuery) {
    connection->shards_ = std::make_unique<Shards>(*connection->store_);
    connection->queries_ = MakeQueryService(*connection->shards_, connection->gate_);
    services = {connection->queries_.get()};
  } else {
    ASSIGN_OR_RETURN(connection->collector_,
                     Collector::Start(*connection->store_, connection->gate_, {}));
    services = connection->collector_->services();
  }
  ASSIGN_OR_RETURN(
      connection->server_,
      RpcServer::Start(services, {shared != nullptr ? std::optional(*shared) : std::nullopt}));
  connection->channels_ = {connection->server_->LocalChannel()};
  return connection;
}

std::unique_ptr<Uplink> Connection::MakeUplink() const {
  return std::make_unique<Uplink>(
      channels_, Uplink::Options{.patience = std::chrono::seconds(30), .gather = {}});
}

absl::Status Connection::Try(
    absl::FunctionRef<absl::Status(const std::shared_ptr<grpc::Channel>&)> call,
    const bool& begun) const {
  absl::Status failure;
  for (const std::shared_ptr<grpc::Channel>& channel : channels_) {
    const absl::Status status = call(channel);
    const bool unreachable = absl::IsUnavailable(status) || absl::IsCancelled(status);
    if (begun || !(unreachable || absl::IsDeadlineExceeded(status))) return Explain(status);
    if (failure.ok() || !unreachable) failure = status;
  }
  return Explain(failure);
}

absl::Status Connection::Explain(const absl::Status& status) const {
  if (!target_.data.empty() || absl::IsNotFound(status) || absl::IsFailedPrecondition(status) ||
      absl::IsInvalidArgument(status) || absl::IsDeadlineExceeded(status))
    return status;
  const std::string message = Message(status);
  if (absl::IsUnauthenticated(status) || absl::IsPermissionDenied(status)) {
    return Error(status.code(), "the collector at {} refuses: {}{}", target_.collector, message,
                 absl::IsUnauthenticated(status) ? ". See --token-file and --client-cert" : "");
  }
  if (absl::IsCancelled(status)) {
    return Error(
        status.code(),
        "the collector at {} ended the call, as it does when it stops, or must take back the "
        "space of what is being read",
        target_.collector);
  }
  if (!absl::IsUnavailable(status) || message.starts_with("Kafka"))
    return Within("the collector at " + target_.collector, status);
  const std::string cause = CauseOfUnavailable(message);
  const bool listens = cause != "Connection refused" && !message.contains("DNS");
  if (const auto store = FindLocalStore();
      store && !listens && target_.collector == kDefaultCollector) {
    return Error(Code::kUnavailable,
                 "cannot reach a collector at {} ({}). Name another with --collector, or for what "
                 "`steptrace run` has recorded without one, add --data {}",
                 target_.collector, cause, ShellWord(store->string()));
  }
  return Error(Code::kUnavailable, "cannot reach a collector at {} ({}). {}", target_.collector,
               cause,
               !listens ? "Start one with `steptrace collector --data DIR`, name another with "
                          "--collector, or use a store directly with --data DIR"
               : target_.credentials.UsesTls(target_.collector)
                   ? "Check that it uses TLS, that --tls-ca signed its certificate for that name, "
                     "and that it trusts any --client-cert"
                   : "If it uses TLS, add --tls-ca FILE or --tls");
}

std::string Target::Flag() const {
  if (!data.empty()) return " --data " + ShellWord(data);
  std::string flags = collector == kDefaultCollector ? "" : " --collector " + ShellWord(collector);
  for (const std::string& word : credentials.Words()) flags += ' ' + ShellWord(word);
  return flags;
}

}  // namespace steptrace
