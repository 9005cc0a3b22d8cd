// What a collector's account of its partitions comes to.
#pragma once

#include <string_view>

#include "steptrace/v1/cluster.pb.h"
#include "trace/vocabulary.h"

namespace steptrace {

// A collector looks at the log's end each second, so a lag of about that is none.
inline constexpr int64_t kCurrentLagNs = 5 * kSecond;

// "current", "behind", "fetching" or "stopped".
inline std::string_view StateOf(const pb::Member::Partition& partition) {
  if (!partition.trouble().empty()) return "stopped";
  if (!partition.has_holding()) return "fetching";
  // Until the log tells of its history, another collector could start without that.
  if (partition.holding().history() != 0 && !partition.holding().history_is_logged())
    return "behind";
  return partition.has_lag_ns() && partition.lag_ns() < kCurrentLagNs ? "current" : "behind";
}

inline bool Owns(const pb::Member& member, uint32_t partition) {
  return member.shards() > 0 && partition % member.shards() == member.shard();
}

}  // namespace steptrace
