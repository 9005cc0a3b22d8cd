#include "trace/intervals.h"

#include <set>

#include "collector/index_ranges.h"
#include "tests/support/property.h"
#include "trace/sorting.h"

namespace steptrace {
namespace {

// The model is the instants themselves.
using Instants = std::set<int64_t>;

IntervalSet AnySet(Instants& instants) {
  std::vector<Interval> intervals;
  for (int64_t left = Pick(0, 12); left > 0; --left) {
    const int64_t start = Pick(-40, 40);
    intervals.push_back({start, start + Pick(-2, 15)});
    for (int64_t at = start; at < intervals.back().end; ++at) instants.insert(at);
  }
  return IntervalSet(intervals);
}

void ExpectHolds(const IntervalSet& set, const Instants& instants) {
  Instants held;
  int64_t previous_end = -1000;
  for (const Interval piece : set.pieces()) {
    RC_ASSERT(previous_end < piece.start);
    RC_ASSERT(piece.start < piece.end);
    previous_end = piece.end;
    for (int64_t at = piece.start; at < piece.end; ++at) held.insert(at);
  }
  RC_ASSERT(held == instants);
  const Interval window = {Pick(-50, 50), Pick(-50, 60)};
  RC_ASSERT(set.LengthIn(window) ==
            std::ranges::count_if(instants, [&](int64_t at) { return window.Holds(at); }));
}

RC_GTEST_PROP(IntervalSet, AgreesWithSetsOfInstants, ()) {
  Instants a;
  Instants b;
  const IntervalSet first = AnySet(a);
  const IntervalSet second = AnySet(b);
  ExpectHolds(first, a);

  Instants either = a;
  either.insert(b.begin(), b.end());
  ExpectHolds(first.Union(second), either);

  std::erase_if(a, [&](int64_t at) { return b.contains(at); });
  ExpectHolds(first.Minus(second), a);
}

RC_GTEST_PROP(SortRuns, AgreesWithAStableSort, ()) {
  std::vector<Interval> items;
  for (int64_t left = Pick(0, 60); left > 0; --left) items.push_back({Pick(0, 20), left});
  std::vector<Interval> expected = items;
  std::ranges::stable_sort(expected, {}, &Interval::start);
  SortRuns(items, &Interval::start);
  RC_ASSERT(items == expected);
}

RC_GTEST_PROP(IndexRanges, AgreeWithASet, ()) {
  google::protobuf::RepeatedField<uint32_t> ranges;
  std::set<uint32_t> model;
  for (int64_t left = Pick(0, 60); left > 0; --left) {
    const auto index = static_cast<uint32_t>(Pick(0, 30));
    RC_ASSERT(InsertIndex(index, ranges) == model.insert(index).second);
    RC_ASSERT(std::adjacent_find(ranges.begin(), ranges.end(), std::greater_equal()) ==
              ranges.end());
  }
}

}  // namespace
}  // namespace steptrace
