// The slow path of the Chrome trace reader: from an event's members to a shape and a row.
#pragma once

#include <deque>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "agent/formats/event_matcher.h"
#include "agent/formats/json_scan.h"
#include "trace/event_table.h"

namespace steptrace {

// Whether an argument decides where an event belongs or what it means, so that each of its values
// makes a shape of its own.
bool IsPartOfShape(std::string_view key);

// Not thread-safe.
class EventBuilder {
 public:
  EventBuilder(EventTable& table, EventMatcher& matcher) : table_(table), matcher_(matcher) {}

  // Appends the event, or notes it as dropped for want of a time. Repairs its values as needed, and
  // teaches the matcher those that need none. False, with nothing done, if it has no phase.
  bool Add(std::string_view text, std::span<const json::Member> members, bool damaged);

  // The start of the first event that has one that is not zero.
  std::optional<int64_t> first_start_ns() const { return first_start_ns_; }

 private:
  // An event's members by what they are, as valid JSON text.
  struct Parts {
    std::string_view phase, category, name, process, thread;
    std::optional<int64_t> start_ns, duration_ns;
    bool bad_time = false;
    bool repaired = false;
  };

  void Sort(std::span<const json::Member> members, Parts& parts);
  std::string_view Valid(std::string_view json, Parts& parts);
  std::pair<ShapeId, bool> FindOrAddShape(const Parts& parts);

  EventTable& table_;
  EventMatcher& matcher_;
  absl::flat_hash_map<std::string, ShapeId> shapes_;
  std::optional<int64_t> first_start_ns_;

  // Of the event in hand.
  std::vector<json::Member> fixed_;
  std::vector<json::Member> changing_;
  std::vector<Value> values_;
  std::vector<EventMatcher::Hole> holes_;
  std::deque<std::string> repairs_;
  std::string key_;
};

}  // namespace steptrace
