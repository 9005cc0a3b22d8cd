// Arithmetic on sets of instants.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

namespace steptrace {

// Half-open. The default holds nothing, and is the identity of Extend.
struct Interval {
  int64_t start = std::numeric_limits<int64_t>::max();
  int64_t end = std::numeric_limits<int64_t>::min();

  bool IsSet() const { return start <= end; }
  int64_t Length() const { return end - start; }
  bool Holds(int64_t instant) const { return start <= instant && instant < end; }
  void Extend(Interval other) {
    start = std::min(start, other.start);
    end = std::max(end, other.end);
  }
  bool operator==(const Interval&) const = default;
};

// The union of some intervals.
class IntervalSet {
 public:
  IntervalSet() = default;
  // They may overlap, be empty and come in any order.
  explicit IntervalSet(std::vector<Interval> intervals);

  IntervalSet Union(const IntervalSet& other) const;
  IntervalSet Minus(const IntervalSet& other) const;

  // The length of the part inside `window`. Takes a search, plus the pieces in the window.
  int64_t LengthIn(Interval window) const;

  // Ascending, with gaps between them.
  std::span<const Interval> pieces() const { return pieces_; }

 private:
  std::vector<Interval> pieces_;
};

}  // namespace steptrace
