// What an .xplane.pb holds besides its events. On the wire it follows the events that need it, so
// it takes a pass of its own.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "agent/formats/input_window.h"
#include "agent/formats/wire_stream.h"

namespace steptrace::xplane {

// An XStat.
struct Stat {
  enum Kind : uint8_t { kNone, kDouble = 2, kUnsigned, kSigned, kText, kBytes, kReference };

  // False if it is malformed.
  bool Parse(std::string_view message);

  uint64_t key = 0;
  WireField value;
};

struct Plane {
  struct Line {
    int64_t id = 0;
    std::string name;
    int64_t start_ns = 0;
  };
  struct EventKind {
    std::string name;
    // If the name is a shorter form of this.
    std::string long_name;
    // Serialized.
    std::vector<std::string> stats;
  };

  const std::string& StatName(uint64_t id) const;
  std::string Json(const Stat& stat) const;
  // As JSON. Empty if the plane has no such stat.
  std::string FindStat(std::string_view key) const;

  std::string name;
  std::vector<Line> lines;
  absl::flat_hash_map<uint64_t, EventKind> event_kinds;
  absl::flat_hash_map<uint64_t, std::string> stat_names;
  // Serialized.
  std::vector<std::string> stats;
};

struct Index {
  std::vector<Plane> planes;
  std::string host;
};

absl::StatusOr<Index> ReadIndex(InputWindow& input);

// The numbers of the fields that hold planes, their lines and those lines' events.
inline constexpr uint64_t kPlanes = 1;
inline constexpr uint64_t kLines = 3;
inline constexpr uint64_t kEvents = 4;

}  // namespace steptrace::xplane
