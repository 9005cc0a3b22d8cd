// Says in plain words what an overview shows.
#pragma once

#include "steptrace/v1/reports.pb.h"
#include "trace/vocabulary.h"

namespace steptrace {

// Sets `verdict` to what stands out, worst first, and `advice` to the next thing to try for the
// worst.
void Judge(pb::OverviewResponse& overview);

}  // namespace steptrace
