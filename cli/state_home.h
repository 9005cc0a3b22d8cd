// Where `run` keeps what it has not been given a place for.
#pragma once

#include <filesystem>
#include <optional>

#include "absl/status/statusor.h"

namespace steptrace {

// $XDG_STATE_HOME/steptrace or ~/.local/state/steptrace, or failing those, under /tmp. Makes it.
absl::StatusOr<std::filesystem::path> StateHome();

// The store of runs that had no collector, if there is one.
std::optional<std::filesystem::path> FindLocalStore();

}  // namespace steptrace
