// The parts of NCCL's profiler interface that are used: version 4 of NCCL 2.27, and version 5,
// which later releases still load. NVIDIA's packages have no header for it.
#pragma once

#include <cstddef>
#include <cstdint>

namespace steptrace::nccl {

inline constexpr int kCollectiveEvent = 1 << 1;
inline constexpr int kPointToPointEvent = 1 << 2;

struct Collective {
  // It counts for each communicator and function.
  uint64_t sequence;
  const char* function;
  const void* input;
  void* output;
  size_t count;
  int root;
  const char* type;
};

struct PointToPoint {
  const char* function;
  void* buffer;
  const char* type;
  size_t count;
};

// Only the start of NCCL's own, so it is never copied.
template <typename Sort>
struct Event {
  Sort sort;
  void* parent;
  int rank;
  union {
    Collective collective;
    PointToPoint point_to_point;
  };
};

// Each function returns zero for success.
template <typename Init, typename Sort>
struct Plugin {
  const char* name;
  Init* init;
  int (*start_event)(void* context, void** handle, Event<Sort>* event);
  int (*stop_event)(void* handle);
  int (*record_state)(void* handle, int state, void* arguments);
  int (*finalize)(void* context);
};

using Plugin4 = Plugin<int(void** context, int* events, const char* name, uint64_t id, int nodes,
                           int ranks, int rank, void* log),
                       uint8_t>;
using Plugin5 = Plugin<int(void** context, uint64_t id, int* events, const char* name, int nodes,
                           int ranks, int rank, void* log),
                       uint64_t>;

}  // namespace steptrace::nccl
