// What `run` tells the program that it starts.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "cli/run/child.h"

namespace steptrace {

// A job's name for when neither the user nor a launcher gives one: the script's, with what the
// job's other nodes would also find, or else the time and a little of the run's id. No argument's
// value goes into it.
std::string DefaultJobName(const std::vector<std::string>& command, const Variables& variables,
                           int64_t now_ns);

// Adds what makes Python, NCCL and, if `with_cupti`, CUDA load the probe, which is installed beside
// this executable. Tools and plugins that the user has set are left alone.
absl::Status AddHooks(bool with_cupti, Variables& variables);

}  // namespace steptrace
