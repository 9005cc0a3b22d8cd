#include "collector/collector.h"

#include "collector/admin_service.h"
#include "collector/exposition.h"
#include "collector/ingest_service.h"
#include "trace/status.h"

namespace steptrace {
namespace {

// Long enough for an alert on a silent agent to fire and be seen.
constexpr int64_t kAgentExpiryNs = kSecond * 3600 * 24;

}  // namespace

Collector::Collector(Store& store, const CollectorOptions& options)
    : store_(store),
      metrics_(options.rolling ? std::make_unique<RollingMetrics>(*options.rolling) : nullptr),
      applier_(store, metrics_.get(), options.limits) {}

Collector::~Collector() = default;

absl::StatusOr<std::unique_ptr<Collector>> Collector::Start(Store& store, const Gate& gate,
                                                            const CollectorOptions& options) {
  std::unique_ptr<Collector> collector(new Collector(store, options));
  RETURN_IF_ERROR(collector->applier_.Resume(NowNs()));
  Committer& committer =
      *(collector->committer_ = std::make_unique<Committer>(collector->applier_, store));
  collector->keeper_ = std::make_unique<Keeper>(store, committer, options.retention);
  collector->ingest_ = std::make_unique<IngestService>(committer, gate);
  collector->admin_ = MakeAdminService(store, committer, gate);
  return collector;
}

std::vector<grpc::Service*> Collector::services() { return {ingest_.get(), admin_.get()}; }

std::string Collector::MetricsPage(const JobScope& jobs) const {
  const Reader reader = {jobs};
  // The page must still say that the store is failing when it is.
  std::vector<pb::Heartbeat> agents =
      store_.Read(&reader).Heartbeats().value_or(std::vector<pb::Heartbeat>());
  MetricsInput input = {.ranks = metrics_ ? metrics_->Collect(jobs) : std::vector<RankFigures>(),
                        .agents = std::move(agents),
                        .counts = applier_.counts(),
                        .streams = ingest_->streams(),
                        .refusing = !store_.Refusal().ok(),
                        .stored_bytes = store_.StoredBytes(),
                        .free_bytes = store_.FreeBytes(),
                        .max_bytes = store_.max_bytes(),
                        .max_series = metrics_ ? metrics_->options().max_series : 0};
  const int64_t oldest_ns = NowNs() - kAgentExpiryNs;
  std::erase_if(input.agents,
                [&](const pb::Heartbeat& agent) { return agent.arrival_ns() < oldest_ns; });
  return Expose(input);
}

}  // namespace steptrace
