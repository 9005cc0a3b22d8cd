// The fast path of the Chrome trace reader.
//
// A trace repeats a few hundred texts over and over, with other numbers in them. Once an event has
// been parsed in full, its text goes into a radix tree, with a hole for each time and value. An
// event that matches a path through the tree is that same text byte for byte, so it is known to be
// valid and to have the same shape. Reading it takes only a comparison and its numbers.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "trace/event_table.h"

namespace steptrace {

inline constexpr size_t kMaxEventBytes = size_t{2} << 20;

// The value of a piece of JSON text. Absent if it is not valid.
std::optional<Value> ValueOfJson(std::string_view text, EventTable& table);

// Not thread-safe. All text needs the padding that json_scan.h describes.
class EventMatcher {
 public:
  enum class HoleKind : uint8_t { kNone, kStart, kDuration, kValue };
  struct Hole {
    HoleKind kind;
    std::string_view text;
  };

  explicit EventMatcher(EventTable& table) : table_(table) { Clear(); }

  // Teaches it a valid event. The holes lie within `text`, in order, and those of kind kValue
  // are the shape's values.
  void Learn(std::string_view text, std::span<const Hole> holes, ShapeId shape);

  // Appends the event to the table if it matches, and returns its end. Otherwise null.
  const char* AppendMatch(const char* at, const char* end);

  struct Match {
    ShapeId shape;
    int64_t start_ns;
    int64_t duration_ns;
  };
  // The same, but it changes nothing, so several threads may call it at once. An event with a text
  // that the table lacks does not match. `values` needs room for kMaxFields.
  const char* TryMatch(const char* at, const char* end, Match& match, Value* values) const;

 private:
  static constexpr uint32_t kNone = ~uint32_t{0};

  // Matches its text, then its hole if it has one, then the child that the next byte picks.
  struct Node {
    uint32_t text_at = 0;
    uint32_t text_size = 0;
    HoleKind hole = HoleKind::kNone;
    // Exactly one of these three is set.
    uint32_t only_child = kNone;
    uint32_t fork = kNone;
    ShapeId shape = kNone;
  };
  struct Fork {
    std::string first_bytes;
    std::vector<uint32_t> children;
  };

  void Clear();
  template <typename Resolve>
  const char* Walk(const char* at, const char* end, Match& match, Value* values,
                   Resolve resolve) const;
  uint32_t Child(const Node& node, char first_byte) const;
  void AddChild(uint32_t parent, uint32_t child);
  uint32_t Descend(uint32_t parent, std::string_view text);

  EventTable& table_;
  std::vector<Node> nodes_;
  std::vector<Fork> forks_;
  // The nodes' texts, and then padding.
  std::string texts_;
  std::vector<Value> values_ = std::vector<Value>(kMaxFields);
};

}  // namespace steptrace
