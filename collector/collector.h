// The writing half of a collector: ingest, roll-ups and rolling metrics over one store.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "collector/applier.h"
#include "collector/committer.h"
#include "collector/rolling_metrics.h"
#include "storage/store.h"

namespace grpc {
class Service;
}

namespace steptrace {

class IngestService;

// The store must outlive it, and it must outlive the server that has its service.
class Collector {
 public:
  // Without `rolling`, it keeps no figures for /metrics.
  static absl::StatusOr<std::unique_ptr<Collector>> Start(Store& store,
                                                          std::optional<RollingOptions> rolling);
  ~Collector();

  grpc::Service& service();

  // Thread-safe.
  std::string MetricsPage() const;

 private:
  Collector(Store& store, std::optional<RollingOptions> rolling);

  Store& store_;
  std::unique_ptr<RollingMetrics> metrics_;
  Applier applier_;
  std::unique_ptr<Committer> committer_;
  std::unique_ptr<IngestService> service_;
};

}  // namespace steptrace
