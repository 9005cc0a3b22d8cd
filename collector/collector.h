// The writing half of a collector: ingest, roll-ups, retention and rolling metrics over one store.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "access/gate.h"
#include "collector/applier.h"
#include "collector/committer.h"
#include "collector/exposition.h"
#include "collector/keeper.h"
#include "collector/rolling_metrics.h"
#include "collector/stall_watch.h"
#include "storage/store.h"

namespace grpc {
class Service;
}

namespace steptrace {

class IngestService;

struct CollectorOptions {
  // Without them, it keeps no figures for /metrics.
  std::optional<RollingOptions> rolling;
  Retention retention;
  Limits limits;
  // In a cluster, uploads go here, and its log is applied through the committer.
  Intake* log = nullptr;
};

// The store and the gate must outlive it, and it must outlive the server that has its services.
class Collector {
 public:
  static absl::StatusOr<std::unique_ptr<Collector>> Start(Store& store, const Gate& gate,
                                                          const CollectorOptions& options);
  ~Collector();

  std::vector<grpc::Service*> services();

  Committer& committer() { return *committer_; }

  // Thread-safe.
  MetricsInput Measure(const Reader& reader) const;

 private:
  Collector(Store& store, const CollectorOptions& options);

  Store& store_;
  std::unique_ptr<RollingMetrics> metrics_;
  Applier applier_;
  // Streams that have requests with the committer still use the service.
  std::unique_ptr<IngestService> ingest_;
  std::unique_ptr<Committer> committer_;
  std::unique_ptr<Keeper> keeper_;
  std::unique_ptr<StallWatch> stalls_;
  std::shared_ptr<grpc::Service> admin_;
};

}  // namespace steptrace
