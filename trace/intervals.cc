#include "trace/intervals.h"

#include <utility>

#include "trace/sorting.h"

namespace steptrace {

IntervalSet::IntervalSet(std::vector<Interval> intervals) : pieces_(std::move(intervals)) {
  SortRuns(pieces_, &Interval::start);
  size_t kept = 0;
  for (const Interval piece : pieces_) {
    if (piece.end <= piece.start) continue;
    if (kept > 0 && piece.start <= pieces_[kept - 1].end) {
      pieces_[kept - 1].Extend(piece);
    } else {
      pieces_[kept++] = piece;
    }
  }
  pieces_.resize(kept);
}

IntervalSet IntervalSet::Union(const IntervalSet& other) const {
  std::vector<Interval> both(pieces_.size() + other.pieces_.size());
  std::ranges::merge(pieces_, other.pieces_, both.begin(), {}, &Interval::start, &Interval::start);
  return IntervalSet(std::move(both));
}

IntervalSet IntervalSet::Minus(const IntervalSet& other) const {
  IntervalSet rest;
  auto cut = other.pieces_.begin();
  for (Interval piece : pieces_) {
    while (cut != other.pieces_.end() && cut->end <= piece.start) ++cut;
    for (auto next = cut; next != other.pieces_.end() && next->start < piece.end; ++next) {
      if (piece.start < next->start) rest.pieces_.push_back({piece.start, next->start});
      piece.start = next->end;
    }
    if (piece.start < piece.end) rest.pieces_.push_back(piece);
  }
  return rest;
}

int64_t IntervalSet::LengthIn(Interval window) const {
  if (window.end <= window.start) return 0;
  int64_t length = 0;
  for (auto piece = std::ranges::upper_bound(pieces_, window.start, {}, &Interval::end);
       piece != pieces_.end() && piece->start < window.end; ++piece) {
    length += std::min(piece->end, window.end) - std::max(piece->start, window.start);
  }
  return length;
}

}  // namespace steptrace
