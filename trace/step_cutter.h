// Finds a capture's steps, their windows, and the work that each one launched.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "trace/event_table.h"
#include "trace/flaws.h"
#include "trace/intervals.h"

namespace steptrace {

inline constexpr int32_t kNoStep = -1;

struct StepBounds {
  // Its own number, or else its place in the capture, from 1.
  int64_t number;
  Interval marker;
  Interval window;
  FlawCounts flaws;
};

// A kernel, copy or memset.
struct Work {
  const Row* row;
  // The call that launched it, if known.
  const Row* launch;
  // An index into the steps, or kNoStep.
  int32_t step;
};

// Points into the table that it was cut from.
struct Cut {
  pb::StepSource source = pb::STEP_SOURCE_CAPTURE;
  // In time order. Only a stretch of a live capture may have none.
  std::vector<StepBounds> steps;
  std::vector<Work> work;
  // These two are for a stretch of a live capture. The first is the step before it. The rest are
  // events of other stretches, which occupy its devices too, or show what the capture records.
  std::optional<StepBounds> previous;
  std::vector<Row> neighbours;
  // The flaws that cutting found, and the table's damage.
  FlawCounts flaws;

  // The step whose window holds the instant, or kNoStep.
  int32_t StepOfWindow(int64_t instant) const;
  // The step whose marker holds the instant or else comes next after another's, and the stretch
  // around the instant for which that answer holds.
  std::pair<int32_t, Interval> StepOfHostTime(int64_t instant) const;
};

// The table must be settled. docs/figures.md gives the rules.
Cut CutSteps(const EventTable& table);

// The same for a stretch of a live capture, whose markers `cut` already has.
Cut CutStretch(const EventTable& table, Cut cut);

}  // namespace steptrace
