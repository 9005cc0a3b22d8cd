// Computes the figures of docs/figures.md for each step.
#pragma once

#include <vector>

#include "trace/event_table.h"
#include "trace/intervals.h"
#include "trace/step_cutter.h"

namespace steptrace {

struct Summaries {
  // Parallel to the cut's steps.
  std::vector<pb::Step> steps;
  // When any GPU of the capture computes.
  IntervalSet compute;
  std::vector<pb::Finding> findings;
};

Summaries SummarizeSteps(const EventTable& table, const Cut& cut);

}  // namespace steptrace
