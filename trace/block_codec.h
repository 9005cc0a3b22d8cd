// Events to a block's bytes and back. docs/formats.md gives the format.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "trace/dictionary.h"
#include "trace/value.h"

namespace steptrace {

inline constexpr uint8_t kBlockVersion = 1;
inline constexpr uint32_t kMaxBlockEvents = 1U << 17;
// This also limits its texts, and the fields of its shapes.
inline constexpr size_t kMaxBlockValues = size_t{1} << 23;

// A block's events, as columns.
struct BlockEvents {
  struct Shape {
    ShapeRef ref;
    // Not owned.
    const pb::Shape* shape;
  };
  struct Event {
    int64_t start_ns;
    // Zero if its shape has none.
    int64_t duration_ns;
    // An index into `shapes`.
    uint32_t shape;

    bool operator==(const Event&) const = default;
  };

  // For each shape, the number of values that its events have.
  std::vector<uint32_t> Widths() const;

  std::vector<Shape> shapes;
  std::vector<Event> events;
  // Event after event, a value for each of its shape's fields that has no `json`.
  std::vector<Value> values;
  // What the text values stand for.
  std::vector<std::string> texts;
};

// Takes 1 to kMaxBlockEvents events whose times are within kTimeLimit. Any order survives, but
// track after track, each in time order, is the smallest. The caller sets `index` and `gpu`.
pb::Block EncodeBlock(const BlockEvents& events);

// What can be checked without decoding: the version, the checksum and the stated times.
absl::Status CheckBlock(const pb::Block& block);

// Safe on any bytes.
absl::StatusOr<BlockEvents> DecodeBlock(const pb::Block& block, Dictionary& dictionary);

}  // namespace steptrace
