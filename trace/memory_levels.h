// Each device's memory level over time, and what it is made of at its highest.
#pragma once

#include <map>
#include <vector>

#include "trace/event_table.h"

namespace steptrace {

struct MemoryLevel {
  int64_t time_ns;
  // Where a device has several allocators, their levels add up.
  int64_t bytes;
  const Row* sample;
};

// By device, in time order.
using MemoryLevels = std::map<int32_t, std::vector<MemoryLevel>>;

// `kind` is allocated or reserved bytes.
MemoryLevels ReadMemoryLevels(const EventTable& table, pb::Meaning kind);

// Replays a device's allocations up to and including the sample `peak`.
pb::Peak AliveAt(const EventTable& table, int32_t device, const MemoryLevel& peak);

}  // namespace steptrace
