// Says in plain sentences what holds a job back, and what to try.
#pragma once

#include <string>
#include <vector>

#include "steptrace/v1/reports.pb.h"
#include "trace/vocabulary.h"

namespace steptrace {

struct Remark {
  std::string what;
  std::string advice;
};
using Remarks = std::vector<Remark>;

// Sets the verdict and the advice from the rest of the overview. `findings` come after its
// failures.
void Judge(const Remarks& findings, pb::OverviewResponse& overview);

std::string GrowthInWords(const pb::DeviceMemory& device);

}  // namespace steptrace
