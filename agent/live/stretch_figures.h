// What a live stretch adds to the figures that a trace would give.
#pragma once

#include <vector>

#include "agent/live/backlog.h"
#include "agent/live/live_shapes.h"

namespace steptrace {

// Stretches each collective that NCCL told of back over the launch of its kernel, which is how
// PyTorch's profiler shows one. Where several share a kernel, the first takes the bytes of its
// kind.
void JoinCollectives(std::vector<HeldEvent>& events);

// `cut` is the one that the steps were summarized from.
void AddReadings(const Stretch& stretch, const Cut& cut, const NameSource& names,
                 std::vector<pb::Step>& steps);

// A step has the samples in its window and the last one before.
void AddGpuSamples(const Stretch& stretch, std::vector<pb::Step>& steps);

}  // namespace steptrace
