// Tells the stages of a pipeline apart, by who communicates with whom.
#pragma once

#include <span>
#include <vector>

#include "steptrace/v1/store.pb.h"
#include "trace/vocabulary.h"

namespace steptrace {

// Whether it sends to single ranks, as pipelines do.
bool IsPipelined(const pb::CaptureState& capture);

// A stage for each capture, numbered by first appearance. Tensor- and data-parallel groups join the
// ranks of one stage. Groups that carry little, such as one for the gradients' norm, join nothing.
// A job that is not pipelined is one stage.
std::vector<uint32_t> FindStages(std::span<const pb::CaptureState* const> captures);

}  // namespace steptrace
