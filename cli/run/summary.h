// The last lines of a run, on standard error.
#pragma once

#include <string>

#include "cli/connection.h"

namespace steptrace {

// Of what one host recorded of the job from `since_ns` on.
void TellSummary(const Target& target, const std::string& job, const std::string& host,
                 int64_t since_ns);

}  // namespace steptrace
