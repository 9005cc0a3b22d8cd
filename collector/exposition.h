// The page at /metrics. docs/metrics.md lists what is on it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <map>
#include "collector/applier.h"
#include "collector/rolling_metrics.h"
#include "steptrace/v1/cluster.pb.h"

namespace steptrace {

struct MetricsInput {
  std::vector<RankFigures> ranks;
  std::map<std::string, IncidentCounts> incidents;
  std::vector<pb::Heartbeat> agents;
  IngestCounts counts;
  size_t streams = 0;
  bool refusing = false;
  uint64_t stored_bytes = 0;
  uint64_t free_bytes = 0;
  uint64_t disk_bytes = 0;
  std::optional<uint64_t> max_bytes;
  size_t max_series = 0;
  // In a cluster: this collector, and then the others as it sees them.
  std::vector<pb::Member> members;
};

// In Prometheus's text format.
std::string Expose(const MetricsInput& input);

}  // namespace steptrace
