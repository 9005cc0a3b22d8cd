#include "collector/collector.h"

#include "collector/exposition.h"
#include "collector/ingest_service.h"
#include "trace/status.h"

namespace steptrace {
namespace {

// Long enough for an alert on a silent agent to fire and be seen.
constexpr int64_t kAgentExpiryNs = kSecond * 3600 * 24;

}  // namespace

Collector::Collector(Store& store, std::optional<RollingOptions> rolling)
    : store_(store),
      metrics_(rolling ? std::make_unique<RollingMetrics>(*rolling) : nullptr),
      applier_(store, metrics_.get()) {}

Collector::~Collector() = default;

absl::StatusOr<std::unique_ptr<Collector>> Collector::Start(Store& store,
                                                            std::optional<RollingOptions> rolling) {
  std::unique_ptr<Collector> collector(new Collector(store, rolling));
  RETURN_IF_ERROR(collector->applier_.Resume(NowNs()));
  collector->committer_ = std::make_unique<Committer>(collector->applier_);
  collector->service_ = std::make_unique<IngestService>(*collector->committer_);
  return collector;
}

grpc::Service& Collector::service() { return *service_; }

std::string Collector::MetricsPage() const {
  MetricsInput input = {.ranks = metrics_ ? metrics_->Collect() : std::vector<RankFigures>(),
                        // The page must still say that the store is failing when it is.
                        .agents = store_.Read().Heartbeats().value_or(std::vector<pb::Heartbeat>()),
                        .counts = applier_.counts(),
                        .streams = service_->streams(),
                        .refusing = !store_.Refusal().ok(),
                        .stored_bytes = store_.StoredBytes(),
                        .free_bytes = store_.FreeBytes()};
  const int64_t oldest_ns = NowNs() - kAgentExpiryNs;
  std::erase_if(input.agents,
                [&](const pb::Heartbeat& agent) { return agent.arrival_ns() < oldest_ns; });
  return Expose(input);
}

}  // namespace steptrace
