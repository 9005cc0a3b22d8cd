// Turns a live process's events into rows, with one dictionary for all its stretches.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "agent/formats/kernel_kinds.h"
#include "agent/probe/ring.h"
#include "trace/dictionary.h"
#include "trace/event_table.h"

namespace steptrace {

// Gives any bytes for any name.
using NameSource = std::function<std::string(ring::Name)>;

// Events must be sound. Not thread-safe.
class LiveShapes {
 public:
  LiveShapes(std::string process, NameSource names, KernelKinds kinds)
      : process_(std::move(process)), names_(std::move(names)), kinds_(std::move(kinds)) {}

  // Empties the table.
  void Begin();
  void Append(const ring::Event& event);
  // For an event of another stretch. A memory level goes into the table, to count and not be
  // stored, and anything else into `rows`.
  void AddNeighbour(const ring::Event& event, std::vector<Row>& rows);
  // The chunks of the shapes that are new since the last call.
  std::vector<pb::Chunk> TakeChunks();

  EventTable& table() { return table_; }
  std::span<const ShapeRef> refs() const { return refs_; }
  // Of all that it has seen. Threads that come and go, or names made from counters, grow it for
  // ever.
  size_t bytes() const { return bytes_; }

 private:
  // Type, GPU and which fields it has; name; track; extra.
  using Key = std::tuple<uint32_t, ring::Name, uint32_t, uint32_t>;

  ShapeId ShapeOf(const ring::Event& event, bool derived);
  pb::Shape Describe(const ring::Event& event) const;
  void DescribeWork(const ring::Event& event, pb::Shape& shape) const;
  void Append(const ring::Event& event, bool derived);
  Value Dimensions(int64_t packed);

  const std::string process_;
  const NameSource names_;
  const KernelKinds kinds_;
  EventTable table_;
  absl::flat_hash_map<Key, ShapeId> shapes_;
  absl::flat_hash_map<int64_t, Value> dimensions_;
  std::vector<ShapeRef> refs_;
  size_t bytes_ = 0;
};

}  // namespace steptrace
