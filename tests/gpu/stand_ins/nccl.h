#pragma once

#include <cstdint>

namespace stand_in {

// Tells the plugin in $NCCL_PROFILER_PLUGIN of one collective, through that version of its
// interface.
void Enqueue(int version, uint64_t communicator, int ranks, const char* function, uint64_t sequence,
             uint64_t count, const char* type);

}  // namespace stand_in
