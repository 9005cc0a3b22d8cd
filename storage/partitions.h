// How a cluster divides jobs. A partition is a range of the hashes of their names, and so of keys.
#pragma once

#include <cstdint>
#include <set>
#include <string_view>

#include "trace/vocabulary.h"

namespace steptrace {

using PartitionSet = std::set<uint32_t>;

inline uint32_t PartitionOfHash(uint64_t hash, uint32_t count) {
  return static_cast<uint32_t>((hash >> 32) * count >> 32);
}

inline uint32_t PartitionOf(std::string_view name, uint32_t count) {
  return PartitionOfHash(Hash(name), count);
}

// The top half of the lowest hash in the partition.
inline uint32_t FirstHashOf(uint32_t partition, uint32_t count) {
  return static_cast<uint32_t>(((uint64_t{partition} << 32) + count - 1) / count);
}

// Some of a cluster's partitions.
struct Partitions {
  uint32_t count;
  PartitionSet numbers;

  bool Has(std::string_view job) const { return numbers.contains(PartitionOf(job, count)); }
};

}  // namespace steptrace
