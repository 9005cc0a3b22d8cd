// The calls that `run` makes to an agent, by the socket on which that takes rings.
#pragma once

#include <chrono>
#include <filesystem>

#include "absl/status/statusor.h"
#include "cli/connection.h"
#include "steptrace/v1/agent.pb.h"
#include "trace/vocabulary.h"

namespace steptrace {

// Fails unless an agent of this user, or of root, answers at once.
absl::StatusOr<pb::DescribeResponse> DescribeAgent(const std::filesystem::path& socket);

// Gives up a little after the request's patience.
absl::StatusOr<pb::DrainResponse> DrainAgent(const std::filesystem::path& socket,
                                             const pb::DrainRequest& request);

// The jobs that the collector lets us write. Fails unless it answers within a second.
absl::StatusOr<JobScope> TryCollector(const Target& target);

}  // namespace steptrace
