// `steptrace completion`, which knows the other commands by their own declarations.
#pragma once

#include <memory>
#include <vector>

#include "cli/flags.h"

namespace steptrace {

// `commands` is read when it runs.
std::unique_ptr<Command> MakeCompletionCommand(const std::vector<CommandEntry>& commands);

}  // namespace steptrace
