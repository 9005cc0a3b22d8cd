// Splits the difference between two sets of steps among ranks, parts, phases, kernels, ops and
// calls.
#pragma once

#include "query/job_view.h"
#include "steptrace/v1/diagnosis.pb.h"

namespace steptrace {

// Fails with kNotFound if a side has no whole step. The summary follows a sentence's subject.
absl::StatusOr<pb::Comparison> Compare(const JobView& before, const JobView& after);

}  // namespace steptrace
