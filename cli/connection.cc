#include "cli/connection.h"

#include <spdlog/spdlog.h>

#include "collector/collector.h"
#include "query/query_service.h"
#include "storage/store.h"
#include "trace/status.h"

namespace steptrace {

Connection::Connection(Target target) : target_(std::move(target)) {}
Connection::~Connection() = default;

absl::StatusOr<std::unique_ptr<Connection>> Connection::Open(const Target& target, Purpose purpose,
                                                             const Address* shared) {
  // What a daemon would log, a command gets back as an error.
  if (shared == nullptr) spdlog::set_level(spdlog::level::off);
  std::unique_ptr<Connection> connection(new Connection(target));
  if (target.data.empty()) {
    connection->channel_ = OpenChannel(target.collector);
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
  grpc::Service* service = nullptr;
  if (purpose == kQuery) {
    connection->queries_ = MakeQueryService(*connection->store_);
    service = connection->queries_.get();
  } else {
    ASSIGN_OR_RETURN(connection->collector_, Collector::Start(*connection->store_, std::nullopt));
    service = &connection->collector_->service();
  }
  ASSIGN_OR_RETURN(connection->server_, RpcServer::Start({&service, 1}, shared));
  connection->channel_ = connection->server_->LocalChannel();
  return connection;
}

std::unique_ptr<Uplink> Connection::MakeUplink() const {
  return std::make_unique<Uplink>(
      channel_, Uplink::Options{.patience = std::chrono::seconds(30), .gather = {}});
}

absl::Status Connection::Explain(const absl::Status& status) const {
  if (!target_.data.empty() || absl::IsNotFound(status) || absl::IsFailedPrecondition(status) ||
      absl::IsInvalidArgument(status))
    return status;
  if (!absl::IsUnavailable(status)) return Within("the collector at " + target_.collector, status);
  // gRPC puts the cause last, after its own steps.
  const std::string message = Message(status);
  const size_t cause = message.rfind(": ");
  return Error(
      Code::kUnavailable,
      "cannot reach a collector at {} ({}). Start one with `steptrace collector --data DIR`, "
      "name another with --collector, or use a store directly with --data DIR",
      target_.collector, cause == std::string::npos ? message : message.substr(cause + 2));
}

std::string Target::Flag() const {
  if (!data.empty()) return " --data " + data;
  return collector == kDefaultCollector ? "" : " --collector " + collector;
}

}  // namespace steptrace
