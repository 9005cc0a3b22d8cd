// The events of one capture, in memory, at about 32 bytes each.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "trace/huge_pages.h"
#include "trace/intervals.h"
#include "trace/value.h"
#include "trace/varint.h"
#include "trace/vocabulary.h"

namespace steptrace {

using ShapeId = uint32_t;

// One event. It has no duration, or no start, if its shape says so.
struct Row {
  int64_t start_ns;
  int64_t duration_ns;
  ShapeId shape;
  // Where its values are. It grows in the order of appending, so it also breaks ties in time.
  uint32_t values;

  Interval interval() const { return {start_ns, start_ns + duration_ns}; }
};

using Rows = std::pmr::deque<Row>;

// The events that share a track, phase, category and fixed numbers. Producers write such events
// nearly in time order, so a lane needs little sorting, and a pass that wants only kernels never
// touches the rest. Begins and ends share a lane, which keeps the order of those that tie.
struct Lane {
  explicit Lane(std::pmr::memory_resource* memory) : rows(memory) {}

  Rows rows;
  std::vector<ShapeId> shapes;
};

// An event that was repaired or dropped, with whatever is known of where it was.
struct Damage {
  pb::Flaw flaw;
  std::optional<int64_t> start_ns;
  std::optional<int64_t> correlation;
  // False for what no figure could have used, such as a flow arrow or the file's header.
  bool touches_steps = true;
};

// A reader adds shapes and appends events in any order, gives the shapes their roles, and calls
// Settle. Not thread-safe.
class EventTable {
 public:
  EventTable() = default;
  EventTable(EventTable&&) noexcept = default;
  // Assigning would free the old lanes' memory before the lanes themselves.
  EventTable& operator=(EventTable&&) = delete;

  // The fields without `json` must come first. Each event gives a value for each of those.
  ShapeId AddShape(pb::Shape shape);

  // `json` must be valid JSON text.
  Value AddText(std::string_view json);
  std::optional<Value> FindText(std::string_view json) const;

  void Append(ShapeId shape, int64_t start_ns, int64_t duration_ns, const Value* values);
  void AddDamage(const Damage& damage) { damage_.push_back(damage); }

  // Drops the events that have no usable time, adds `base_ns` to the times of the rest, and sorts
  // each lane by StartsBefore.
  void Settle(std::optional<int64_t> base_ns);

  // Forgets the events and texts and keeps the shapes, for the next stretch of a live capture.
  // From then on no field counts as constant, so that the shapes hold for every stretch.
  void Recycle();

  // Readers call it often, and stop if it fails. It names the limit that has been passed.
  absl::Status CheckLimits() const;

  size_t shape_count() const { return shapes_.size(); }
  pb::Shape& shape(ShapeId id) { return shapes_[id]; }
  const pb::Shape& shape(ShapeId id) const { return shapes_[id]; }
  pb::Role role(ShapeId id) const { return shapes_[id].role(); }
  const std::deque<Lane>& lanes() const { return lanes_; }
  std::span<const Damage> damage() const { return damage_; }
  size_t text_count() const { return texts_.size(); }
  std::string_view text(Value value) const { return texts_[TextIndex(value)]; }
  std::string Json(Value value) const;

  // The number of values that each event of the shape has.
  uint32_t Width(ShapeId id) const { return layouts_[id].width; }
  // The value that all events of the shape have in that field, if they agree.
  std::optional<Value> Constant(ShapeId id, uint32_t field) const;
  void ReadValues(const Row& row, Value* out) const;
  // The index of the shape's field with that meaning.
  std::optional<uint32_t> FindField(ShapeId id, pb::Meaning meaning) const;
  // A number in quotes counts as an integer.
  std::optional<int64_t> Integer(const Row& row, uint32_t field) const;
  std::optional<int64_t> Integer(const Row& row, pb::Meaning meaning) const;
  // Without quotes. Empty if there is no such field.
  std::string Text(const Row& row, pb::Meaning meaning) const;

  // These two are valid after Settle. They leave out derived events, and the profiler's own span.
  uint64_t events() const { return events_; }
  Interval extent() const { return extent_; }

  // A hash of the events' names, tracks, times and integers. It does not depend on their order or
  // on how the file spelled them. Stores depend on it staying the same from release to release.
  uint64_t digest() const { return digest_; }
  // The same, of the first timed event alone.
  uint64_t first_digest() const { return first_digest_; }

  // Calls `visit(row)` for the events whose role passes `wanted`, lane by lane.
  template <typename Wanted, typename Visit>
  void ForEach(Wanted wanted, Visit visit) const {
    std::vector<char> passes(shapes_.size());
    for (const Lane& lane : lanes_) {
      bool any = false;
      for (const ShapeId id : lane.shapes) any |= (passes[id] = wanted(role(id))) != 0;
      if (!any) continue;
      for (const Row& row : lane.rows) {
        if (passes[row.shape]) visit(row);
      }
    }
  }
  template <typename Visit>
  void ForEach(pb::Role wanted, Visit visit) const {
    ForEach([wanted](pb::Role role) { return role == wanted; }, visit);
  }

 private:
  static constexpr int kPageBits = 20;
  static constexpr size_t kPageBytes = size_t{1} << kPageBits;

  // What appending needs to know of a shape.
  struct Layout {
    Lane* lane;
    uint64_t hash;
    uint32_t first_slot;
    uint32_t width;
    bool has_start;
    bool has_duration;
    bool derived;
    bool used;
  };
  // One field of one shape. Values are stored as differences from the first.
  struct Slot {
    Value first;
    uint64_t key_hash;
    bool varies;
  };
  struct TextHash {
    size_t operator()(std::string_view text) const { return Hash(text); }
  };

  const char* ValuesOf(const Row& row) const {
    return pages_[row.values >> kPageBits] + (row.values & (kPageBytes - 1));
  }
  Value Read(const Row& row, uint32_t field) const;
  void NewPage();
  Interval PlausibleTimes(bool has_base) const;

  std::unique_ptr<HugePageArena> memory_ = std::make_unique<HugePageArena>();
  std::deque<pb::Shape> shapes_;
  std::vector<Layout> layouts_;
  std::vector<Slot> slots_;
  std::deque<Lane> lanes_;
  absl::flat_hash_map<std::string, Lane*> lanes_by_key_;
  std::deque<std::string> texts_;
  absl::flat_hash_map<std::string_view, uint32_t, TextHash> texts_by_json_;
  std::vector<char*> pages_;
  size_t page_used_ = kPageBytes;
  std::vector<Damage> damage_;
  // About what the shapes and texts take in memory.
  size_t distinct_bytes_ = 0;
  uint64_t events_ = 0;
  Interval extent_;
  uint64_t digest_ = 0;
  uint64_t first_digest_ = 0;
  bool recycled_ = false;
};

// Time order, with a span before those that it holds.
struct StartsBefore {
  bool operator()(const Row& a, const Row& b) const {
    return a.start_ns != b.start_ns ? a.start_ns < b.start_ns : a.duration_ns > b.duration_ns;
  }
};

}  // namespace steptrace
