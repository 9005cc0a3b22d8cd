// The times around slow steps and incidents, whose events retention keeps the longest.
#pragma once

#include <vector>

#include "steptrace/v1/store.pb.h"
#include "trace/intervals.h"
#include "trace/vocabulary.h"

namespace steptrace {

// Also brings the capture's usual period up to date.
void AddSlowSteps(const pb::StepRun& run, pb::CaptureState& state, std::vector<Interval>& times);

void AddIncidents(const pb::Findings& findings, const pb::CaptureState& state,
                  std::vector<Interval>& times);

}  // namespace steptrace
