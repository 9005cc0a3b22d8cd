// Divides a table's events among blocks, by device and time.
#pragma once

#include <span>
#include <vector>

#include "trace/dictionary.h"
#include "trace/event_table.h"

namespace steptrace {

// Moves each value that never changes into its shape, and packs the shapes into chunks. The
// result's `refs` are indexed by ShapeId. Call it once, on a settled table.
PackedShapes PackTableShapes(EventTable& table);

// Encodes every event, in blocks of about `events_per_block` that are numbered from 0.
std::vector<pb::Block> PackBlocks(const EventTable& table, std::span<const ShapeRef> refs,
                                  size_t events_per_block, size_t threads = 1);

}  // namespace steptrace
