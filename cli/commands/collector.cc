#include "collector/collector.h"

#include <spdlog/spdlog.h>

#include <array>

#include "cli/address.h"
#include "cli/commands/commands.h"
#include "cli/daemon.h"
#include "cli/transport.h"
#include "cli/units.h"
#include "collector/http_server.h"
#include "query/query_service.h"
#include "trace/status.h"

namespace steptrace {
namespace {

class CollectorCommand : public Command {
 public:
  Flags Declare() override {
    return {
        {"--data", "DIR", "The store's folder, which is made if need be.", Into(data_),
         Flag::kRequired},
        {"--listen", "ADDRESS", "For agents and queries, 127.0.0.1:7710 by default.",
         Into(listen_, ResolveListenAddress)},
        {"--http", "ADDRESS", "For /metrics and /healthz, 127.0.0.1:7711 by default.",
         Into(http_, ResolveListenAddress)},
        Switch("--insecure",
               "Allow addresses beyond loopback. Anyone who reaches them can read and write.",
               insecure_),
        {"--window", "DURATION", "The length of the rolling window, 60s by default.",
         Into(rolling_.window_ns, ParseDuration)},
        {"--expire", "DURATION", "How long a rank's series outlast its last data, 10m by default.",
         Into(rolling_.expiry_ns, ParseDuration)},
        {"--min-free", "SIZE",
         "Refuse new data with less free disk. By default 5% of the disk, up to 1GiB.",
         Into(store_.min_free_bytes, ParseBytes)},
    };
  }

  absl::Status Run() override {
    for (const Address& address : {listen_, http_}) {
      if (address.loopback || insecure_) continue;
      return Error(Code::kInvalidArgument,
                   "{} is beyond loopback, and there is no encryption or authentication. Add "
                   "--insecure to listen there all the same",
                   address.ToString());
    }
    for (const Address& address : {listen_, http_})
      RETURN_IF_ERROR(CheckCanListen(
          address, "perhaps by another collector. Stop that, or choose another port"));
    BecomeDaemon();
    RETURN_IF_ERROR(Serve());
    spdlog::info("stopped");
    return absl::OkStatus();
  }

 private:
  absl::Status Serve() {
    ASSIGN_OR_RETURN(const auto store, Store::Open(data_, store_));
    ASSIGN_OR_RETURN(const auto collector, Collector::Start(*store, rolling_));
    const std::shared_ptr<grpc::Service> queries = MakeQueryService(*store);
    const std::array services = {&collector->service(), queries.get()};
    ASSIGN_OR_RETURN(const auto rpc, RpcServer::Start(services, &listen_));
    const HttpServer::Pages pages = {{"/metrics", [&] { return collector->MetricsPage(); }},
                                     {"/healthz", [] { return "ok\n"; }}};
    ASSIGN_OR_RETURN(const auto http, HttpServer::Start(http_.ToString(), pages));
    listen_.port = rpc->port();
    http_.port = http->port();
    if (!listen_.loopback || !http_.loopback)
      spdlog::warn("anyone who can reach this host can use this collector");
    spdlog::info("storing in {}, listening on {}, metrics at http://{}/metrics",
                 store->folder().string(), listen_.ToString(), http_.ToString());
    WaitForStopSignal();
    return absl::OkStatus();
  }

  std::string data_;
  Address listen_ = {"127.0.0.1", 7710, true};
  Address http_ = {"127.0.0.1", 7711, true};
  bool insecure_ = false;
  RollingOptions rolling_;
  StoreOptions store_;
};

}  // namespace

std::unique_ptr<Command> MakeCollectorCommand() { return std::make_unique<CollectorCommand>(); }

}  // namespace steptrace
