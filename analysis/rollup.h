// Folding steps across ranks, and across runs of step numbers.
#pragma once

#include <cstdint>

#include "steptrace/v1/store.pb.h"
#include "trace/intervals.h"
#include "trace/vocabulary.h"

namespace steptrace {

// A roll-up covers the step numbers that agree in all but this many low bits.
inline constexpr int kRollupBits = 6;

inline int64_t RollupOfStep(int64_t step) { return step >> kRollupBits; }
inline int64_t FirstStepOfRollup(int64_t rollup) { return rollup * (int64_t{1} << kRollupBits); }
inline int64_t LastStepOfRollup(int64_t rollup) { return FirstStepOfRollup(rollup + 1) - 1; }

// What a step contributes to the record of its job and number.
pb::JobStep::Row MakeRow(uint64_t capture_id, const pb::StepRun& run, int position);

inline Interval WindowOf(const pb::JobStep::Row& row) {
  const int64_t start = row.run_start_ns() + row.offset_ns();
  return {start, start + row.duration_ns()};
}

// Of rows that stand for the same step, keeps the last, which is its latest revision.
void DropOldRevisions(pb::JobStep& step);

void Fold(const pb::JobStep::Row& row, pb::Rollup& rollup);
void Fold(const pb::Rollup& part, pb::Rollup& rollup);

}  // namespace steptrace
