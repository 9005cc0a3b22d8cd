// `steps --follow`.
#pragma once

#include "cli/shared_flags.h"

namespace steptrace {

// Prints the rows that `request` asks for, and then each new one, until it is interrupted. It waits
// for a job that has yet to start, and for a collector that has gone away.
absl::Status FollowSteps(const QueryFlags& flags, pb::StepsRequest request);

}  // namespace steptrace
