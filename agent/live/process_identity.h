// Works out whose events a live process's are.
#pragma once

#include <string>

#include "agent/identity.h"
#include "agent/live/live_capture.h"

namespace steptrace {

// `environment` has the variables that the probe passes on, and "rank" and "world_size" if the
// program has set them. Sets the job, the rank, the restarts, the size and the launcher's tags.
ProcessDescription IdentifyProcess(const Environment& environment, const std::string& default_job);

// Cuts a key or a value that is too long.
void AddTag(std::string_view key, std::string_view value, pb::CaptureDetails& details);

}  // namespace steptrace
