#include "collector/collector.h"

#include "collector/admin_service.h"
#include "collector/exposition.h"
#include "collector/ingest_service.h"
#include "trace/status.h"

namespace steptrace {
namespace {

// Long enough for an alert on a silent agent to fire and be seen.
constexpr int64_t kAgentExpiryNs = kSecond * 3600 * 24;
constexpr int64_t kLeftAgentExpiryNs = 600 * kSecond;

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
  MetricsInput input = {
      .agents = store_.Read(&reader).Heartbeats().value_or(std::vector<pb::Heartbeat>()),
      .counts = applier_.counts(),
      .streams = ingest_->streams(),
      .refusing = !store_.Refusal().ok(),
      .stored_bytes = store_.StoredBytes(),
      .free_bytes = store_.FreeBytes(),
      .disk_bytes = store_.DiskBytes(),
      .max_bytes = store_.max_bytes()};
  if (metrics_) {
    input.ranks = metrics_->Collect(jobs);
    input.incidents = metrics_->Incidents(jobs);
    input.max_series = metrics_->options().max_series;
  }
  std::erase_if(input.agents, [now_ns = NowNs()](const pb::Heartbeat& agent) {
    const bool has_left = agent.may_leave() && agent.ranks().empty();
    return agent.arrival_ns() < now_ns - (has_left ? kLeftAgentExpiryNs : kAgentExpiryNs);
  });
  return Expose(input);
}

}  // namespace steptrace
