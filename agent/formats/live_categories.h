// The categories of a live process's spans. Its other events have Kineto's, so that an export of it
// reads as a PyTorch trace does.
#pragma once

#include <array>
#include <string_view>

#include "trace/vocabulary.h"

namespace steptrace {

struct LiveCategory {
  std::string_view name;
  pb::Role role;
};

// In the order of steptrace_kind, and then that of steps.
inline constexpr auto kLiveCategories = std::to_array<LiveCategory>({
    {"span", pb::ROLE_HOST_OP},
    {"input", pb::ROLE_INPUT_WAIT},
    {"forward", pb::ROLE_FORWARD},
    {"backward", pb::ROLE_BACKWARD},
    {"optimizer", pb::ROLE_OPTIMIZER_STEP},
    {"checkpoint", pb::ROLE_CHECKPOINT},
    {"evaluation", pb::ROLE_EVALUATION},
    {"gc", pb::ROLE_GC},
    {"collective", pb::ROLE_HOST_COLLECTIVE},
    {"collective_call", pb::ROLE_COLLECTIVE_CALL},
    {"step", pb::ROLE_STEP_MARKER},
});

}  // namespace steptrace
