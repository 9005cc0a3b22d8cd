// Taking in runs of steps that cannot be trusted.
#pragma once

#include "absl/status/statusor.h"
#include "trace/vocabulary.h"

namespace steptrace {

// What can be checked without opening the details: the checksum, and that the figures can be true.
absl::Status CheckStepRun(const pb::StepRun& run);

// Safe on any bytes. Every index in the result is in range.
absl::StatusOr<pb::StepDetails> OpenDetails(const pb::StepRun& run);

}  // namespace steptrace
