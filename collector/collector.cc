#include "collector/collector.h"

#include "analysis/health.h"
#include "collector/admin_service.h"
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
  ASSIGN_OR_RETURN(const std::optional<pb::Membership> membership, store.Read().Membership());
  if (membership && options.log == nullptr) {
    return Error(Code::kFailedPrecondition,
                 "the store in {} is one of a cluster's, and only its log may change it. Start "
                 "its collector with --kafka, and write through that",
                 store.folder().string());
  }
  std::unique_ptr<Collector> collector(new Collector(store, options));
  RETURN_IF_ERROR(collector->applier_.Resume(NowNs()));
  Committer& committer =
      *(collector->committer_ = std::make_unique<Committer>(collector->applier_, store));
  collector->keeper_ = std::make_unique<Keeper>(store, committer, options.retention);
  Intake& intake = options.log != nullptr ? *options.log : committer;
  collector->ingest_ = std::make_unique<IngestService>(intake, gate);
  collector->stalls_ = std::make_unique<StallWatch>(store, intake);
  collector->admin_ = MakeAdminService(intake, gate);
  return collector;
}

std::vector<grpc::Service*> Collector::services() { return {ingest_.get(), admin_.get()}; }

MetricsInput Collector::Measure(const Reader& reader) const {
  // The page must still say that the store is failing when it is.
  MetricsInput input = {
      .agents =
          JoinPieces(store_.Read(&reader).Heartbeats().value_or(std::vector<pb::Heartbeat>())),
      .counts = applier_.counts(),
      .streams = ingest_->streams(),
      .refusing = !store_.Refusal().ok(),
      .stored_bytes = store_.StoredBytes(),
      .free_bytes = store_.FreeBytes(),
      .disk_bytes = store_.DiskBytes(),
      .max_bytes = store_.max_bytes()};
  if (metrics_) {
    input.ranks = metrics_->Collect(reader);
    input.incidents = metrics_->Incidents(reader);
    input.max_series = metrics_->options().max_series;
  }
  std::erase_if(input.agents, [now_ns = NowNs()](const pb::Heartbeat& agent) {
    const bool has_left = agent.may_leave() && agent.ranks().empty();
    return agent.arrival_ns() < now_ns - (has_left ? kLeftAgentExpiryNs : kAgentExpiryNs);
  });
  return input;
}

}  // namespace steptrace
