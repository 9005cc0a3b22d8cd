// Making shapes, and reading what they hold.
#pragma once

#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "trace/event_table.h"

namespace steptrace {

// Of events with a start and a duration. The process and the thread are JSON text.
pb::Shape SpanShape(std::string name, std::string process, std::string thread);
// Without `json`, each event gives the value.
void AddField(std::string key, pb::Meaning meaning, pb::Shape& shape, std::string json = "");

// The JSON text of an argument that is part of the shape. Empty if there is none.
std::string_view FixedArgument(const pb::Shape& shape, std::string_view key);
bool HasArgument(const pb::Shape& shape, std::string_view key);
void GiveMeaning(std::string_view key, pb::Meaning meaning, pb::Shape& shape);

// What metadata events call each process, by its id, and each thread, by both ids.
struct TrackNames {
  explicit TrackNames(const EventTable& table);

  const std::string& Process(const pb::Shape& shape) { return processes[shape.process()]; }
  const std::string& Thread(const pb::Shape& shape) {
    return threads[{shape.process(), shape.thread()}];
  }

  absl::flat_hash_map<std::string, std::string> processes;
  absl::flat_hash_map<std::pair<std::string, std::string>, std::string> threads;
};

// A span for figures alone, on the track of `like` and with its name.
pb::Shape DerivedSpan(const pb::Shape& like, pb::Role role);

}  // namespace steptrace
