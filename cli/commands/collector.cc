#include "collector/collector.h"

#include <spdlog/spdlog.h>

#include "absl/cleanup/cleanup.h"
#include "cli/address.h"
#include "cli/cluster_flags.h"
#include "cli/commands/commands.h"
#include "cli/daemon.h"
#include "cli/rpc_server.h"
#include "cli/units.h"
#include "cli/web/pages.h"
#include "cluster/node.h"
#include "collector/http_server.h"
#include "query/query_service.h"
#include "trace/status.h"

namespace steptrace {
namespace {

absl::StatusOr<uint64_t> ParseCap(const std::string& text) {
  ASSIGN_OR_RETURN(const uint64_t bytes, ParseBytes(text));
  if (bytes < 1'000'000)
    return Error(Code::kInvalidArgument, "{} is less than the least, 1MB", text);
  return bytes;
}

// With no unit it would be seconds, and "--keep-steps 1000" would delete nearly everything.
absl::StatusOr<int64_t> ParseAge(const std::string& text) {
  if (text.empty() || std::isalpha(static_cast<unsigned char>(text.back())) == 0)
    return Error(Code::kInvalidArgument, "\"{}\" is not an age with its unit, such as 12h or 30d",
                 text);
  return ParseDuration(text);
}

absl::StatusOr<std::string> ParseWebAddress(const std::string& text) {
  if (text.starts_with("https://") || text.starts_with("http://")) return text;
  return Error(Code::kInvalidArgument, "\"{}\" does not start with https:// or http://", text);
}

class CollectorCommand : public Command {
 public:
  Flags Declare() override {
    Flags flags = {
        {"--data", "DIR", "The store's folder, which is made if need be.", Into(data_),
         Flag::kRequired},
        {"--listen", "ADDRESS", "For agents and queries, 127.0.0.1:7710 by default.",
         Into(listen_, ResolveListenAddress)},
        {"--http", "ADDRESS", "For /metrics, /healthz and the pages, 127.0.0.1:7711 by default.",
         Into(http_, ResolveListenAddress)},
        {"--tls-cert", "FILE", "Use TLS on both addresses, with this certificate.",
         Into(tls_.certificate)},
        {"--tls-key", "FILE", "Its key.", Into(tls_.key)},
        {"--client-ca", "FILE", "Demand client certificates that these authorities signed.",
         Into(tls_.authorities)},
        {"--access", "FILE", "Who may do what, as lines of ROLE TOKEN [JOB-PREFIX...].",
         Into(access_)},
        Switch(
            "--insecure",
            "Allow addresses beyond loopback with no credentials. Anyone there can read and write.",
            insecure_),
        {"--perfetto", "URL", "Where the pages open timelines, https://ui.perfetto.dev by default.",
         Into(perfetto_, ParseWebAddress)},
        {"--window", "DURATION", "The length of the rolling window, 60s by default.",
         Into(options_.rolling->window_ns, ParseDuration)},
        {"--expire", "DURATION", "How long a rank's series outlast its last data, 10m by default.",
         Into(options_.rolling->expiry_ns, ParseDuration)},
        {"--min-free", "SIZE",
         "Refuse new data with less free disk. By default 5% of the disk, up to 1GiB.",
         Into(store_.min_free_bytes, ParseBytes)},
        {"--keep-events", "AGE",
         "Delete events this long after they arrive, such as 7d. Their steps' figures stay.",
         Into(options_.retention.events_ns, ParseAge)},
        {"--keep-steps", "AGE", "Delete steps too this long after they arrive, and then their job.",
         Into(options_.retention.steps_ns, ParseAge)},
        {"--max-disk", "SIZE", "Delete the oldest events, and then steps, to stay below this.",
         Into(store_.max_bytes, ParseCap)},
        {"--max-jobs", "N", "Refuse jobs beyond this many, 100000 by default.",
         Into(options_.limits.jobs, ParsePositive)},
        {"--max-ranks", "N", "Refuse a job's ranks beyond this many, 131072 by default.",
         Into(options_.limits.ranks, ParsePositive)},
        {"--max-series", "N", "Leave further ranks out of /metrics, 1000000 by default.",
         Into(options_.rolling->max_series, ParsePositive)},
    };
    cluster_flags_.AddTo(flags);
    return flags;
  }

  absl::Status Run() override {
    RETURN_IF_ERROR(CheckSafety());
    if (!tls_.certificate.empty()) RETURN_IF_ERROR(LoadTls(tls_).status());
    ASSIGN_OR_RETURN(gate_, Gate::Make({access_, !tls_.authorities.empty()}));
    if (options_.retention.events_ns > options_.retention.steps_ns.value_or(kTimeLimit))
      return absl::InvalidArgumentError("events cannot be kept for longer than their steps");
    ASSIGN_OR_RETURN(cluster_, cluster_flags_.Options(tls_, !access_.empty()));
    for (const Address& address : {listen_, http_})
      RETURN_IF_ERROR(CheckCanListen(
          address, "perhaps by another collector. Stop that, or choose another port"));
    BecomeDaemon();
    RETURN_IF_ERROR(Serve());
    spdlog::info("stopped");
    return absl::OkStatus();
  }

 private:
  absl::Status CheckSafety() const {
    const bool encrypts = !tls_.certificate.empty();
    if (encrypts == tls_.key.empty() || (!encrypts && !tls_.authorities.empty()))
      return absl::InvalidArgumentError(
          "--tls-cert and --tls-key go together, and --client-ca needs them");
    for (const Address& address : {listen_, http_}) {
      if (address.loopback || (encrypts && (!access_.empty() || !tls_.authorities.empty())))
        continue;
      if (!access_.empty()) {
        return Error(
            Code::kInvalidArgument,
            "{} is beyond loopback, and tokens must not travel there in clear. Add --tls-cert "
            "and --tls-key",
            address.ToString());
      }
      if (insecure_) continue;
      return Error(Code::kInvalidArgument,
                   "{} is beyond loopback. That needs --tls-cert and --tls-key, with --access or "
                   "--client-ca; or --insecure, to let anyone in",
                   address.ToString());
    }
    return absl::OkStatus();
  }

  absl::Status Serve() {
    ASSIGN_OR_RETURN(const auto store, Store::Open(data_, store_));
    std::unique_ptr<Node> node;
    if (cluster_) {
      cluster_->limits = options_.limits;
      ASSIGN_OR_RETURN(node, Node::Open(*store, *gate_, *cluster_));
      options_.log = &node->log();
    }
    ASSIGN_OR_RETURN(const auto collector, Collector::Start(*store, *gate_, options_));
    const Shards alone(*store);
    const Shards& shards = node ? node->shards() : alone;
    const std::shared_ptr<grpc::Service> queries = MakeQueryService(shards, *gate_);
    std::vector<grpc::Service*> services = collector->services();
    services.push_back(queries.get());
    if (node) services.push_back(node->service());
    ASSIGN_OR_RETURN(const auto rpc,
                     RpcServer::Start(services, {listen_, true, tls_, gate_.get()}));
    const absl::Cleanup leave = [&] {
      if (node) node->End();
    };
    HttpServer::Options web = {.pages = WebPages(shards, {options_.rolling->window_ns, perfetto_}),
                               .tls = tls_};
    web.pages["/metrics"] = {
        [&](const HttpServer::Request& request) {
          const Reader reader = {request.reader.jobs};
          return Expose(node ? node->Measure(*collector, reader) : collector->Measure(reader));
        },
        Role::kScrape};
    web.pages["/healthz"] = {[](const auto&) { return "ok\n"; }, std::nullopt};
    ASSIGN_OR_RETURN(const auto http, HttpServer::Start(http_.host, http_.port, *gate_, web));
    gate_->set_port(listen_.port = rpc->port());
    http_.port = http->port();
    if (node) node->Begin(*collector, listen_.ToString());
    TellSettings(*store);
    WaitForStopSignal();
    return absl::OkStatus();
  }

  void TellSettings(const Store& store) const {
    if (cluster_) {
      spdlog::info("shard {} of {}, on the topic {} at {}", cluster_->shard, cluster_->shards,
                   cluster_->kafka.topic, cluster_->kafka.brokers);
    }
    if ((!listen_.loopback || !http_.loopback) && !gate_->checks_credentials())
      spdlog::warn("anyone who can reach this host can use this collector");
    for (const auto& [what, ns] : {std::pair{"events", options_.retention.events_ns},
                                   {"steps", options_.retention.steps_ns}}) {
      if (ns) spdlog::info("{} are deleted {} after they arrive", what, HumanDuration(*ns));
    }
    if (store_.max_bytes) spdlog::info("the store is kept below {}", HumanBytes(*store_.max_bytes));
    spdlog::info("storing in {}, listening on {}, metrics at http{}://{}/metrics",
                 store.folder().string(), listen_.ToString(), tls_.certificate.empty() ? "" : "s",
                 http_.ToString());
  }

  std::string data_;
  Address listen_ = {"127.0.0.1", 7710, true};
  Address http_ = {"127.0.0.1", 7711, true};
  bool insecure_ = false;
  TlsFiles tls_;
  std::string access_;
  std::string perfetto_{kPerfettoUi};
  std::unique_ptr<Gate> gate_;
  CollectorOptions options_ = {RollingOptions()};
  StoreOptions store_;
  ClusterFlags cluster_flags_;
  std::optional<ClusterOptions> cluster_;
};

}  // namespace

std::unique_ptr<Command> MakeCollectorCommand() { return std::make_unique<CollectorCommand>(); }

}  // namespace steptrace
