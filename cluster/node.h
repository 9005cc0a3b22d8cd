// What a collector has besides, when it is one of a cluster. See docs/cluster.md.
#pragma once

#include <memory>

#include "access/gate.h"
#include "cluster/options.h"
#include "collector/collector.h"
#include "query/shards.h"

namespace steptrace {

// The store and the gate must outlive it, and it must outlive the collector and the servers.
class Node {
 public:
  static absl::StatusOr<std::unique_ptr<Node>> Open(Store& store, const Gate& gate,
                                                    ClusterOptions options);
  ~Node();

  Intake& log();
  const Shards& shards() const;
  grpc::Service* service();

  // Starts to follow the log, once the server listens at `address`, and waits a few seconds to be
  // up to date. End must come before the server or the collector goes.
  void Begin(Collector& collector, const std::string& address);
  void End();

  // It leaves out the jobs and agents of partitions that are far behind, which would look stuck.
  MetricsInput Measure(const Collector& collector, Reader reader) const;

 private:
  struct Parts;

  explicit Node(std::unique_ptr<Parts> parts);

  const std::unique_ptr<Parts> parts_;
};

}  // namespace steptrace
