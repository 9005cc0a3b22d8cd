// What a collector is told about its cluster.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "cluster/kafka/client.h"
#include "collector/batch_check.h"

namespace grpc {
class Channel;
}

namespace steptrace {

// Many numbers of shards divide it evenly.
inline constexpr uint32_t kDefaultPartitions = 60;
inline constexpr uint32_t kMostPartitions = 1024;

struct ClusterOptions {
  KafkaSettings kafka;
  // These two are for a topic that must be made.
  std::optional<uint32_t> partitions;
  uint32_t kafka_replicas = 3;
  uint32_t shard = 0;
  uint32_t shards = 1;
  // It may be among them itself.
  std::vector<std::string> peers;
  std::function<std::shared_ptr<grpc::Channel>(const std::string&)> dial;
  // Go on past what Kafka no longer has.
  bool accept_gap = false;
  Limits limits;
};

}  // namespace steptrace
