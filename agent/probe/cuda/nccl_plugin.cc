// Records each of NCCL's collectives as it is enqueued. NCCL tells of one just after launching its
// kernel, on the same thread, and that is how the agent joins the two.
#include <cinttypes>
#include <cstdio>
#include <new>

#include <sys/syscall.h>
#include <unistd.h>

#include "../process.h"
#include "../steptrace.h"
#include "nccl_interface.h"

namespace steptrace::probe {
namespace {

struct Communicator {
  ring::Name name;
  int ranks;
};

int Init(void** context, uint64_t id, int* events, int ranks) {
  std::array<char, 32> name = {};
  std::snprintf(name.data(), name.size(), "nccl:%016" PRIx64, id);
  *context = new (std::nothrow) Communicator{steptrace_intern(name.data(), STEPTRACE_OTHER), ranks};
  *events = nccl::kCollectiveEvent | nccl::kPointToPointEvent;
  return 0;
}

// From a name such as "ncclBfloat16" or "ncclFloat8e4m3". Zero if it has no width in it.
int64_t BytesOf(const char* type) {
  const std::string_view name = type != nullptr ? type : "";
  const size_t digits = name.find_first_of("123456789");
  return digits == std::string_view::npos ? 0 : std::strtol(type + digits, nullptr, 10) / 8;
}

void Record(const Communicator& group, const char* function, int64_t sequence, size_t count,
            const char* type) {
  Process* const process = Process::Observed(true);
  if (process == nullptr || function == nullptr) return;
  // Its count is of the output, and ours are of the input.
  const int64_t copies = function == std::string_view("ReduceScatter") ? group.ranks : 1;
  const int64_t bytes = static_cast<int64_t>(count) * copies * BytesOf(type);
  const ring::Name name = process->ring().Intern(function, ring::Kind::kCollectiveCall);
  const int64_t now_ns = NowNs();
  process->NoteCollective(name, group.name, sequence);
  process->ring().Push({.type = ring::Type::kSpan,
                        .flags = ring::kAfterLaunch,
                        .name = name,
                        .track = static_cast<uint32_t>(syscall(SYS_gettid)),
                        .extra = group.name,
                        .start_ns = now_ns,
                        .end_ns = now_ns,
                        .a = sequence,
                        .b = BytesOf(type) > 0 ? bytes : ring::kNone});
}

// With no handle, NCCL has nothing to stop.
template <typename Sort>
int StartEvent(void* context, void** handle, nccl::Event<Sort>* event) {
  *handle = nullptr;
  const auto* group = static_cast<const Communicator*>(context);
  if (group != nullptr && event->sort == nccl::kCollectiveEvent) {
    const nccl::Collective& call = event->collective;
    Record(*group, call.function, static_cast<int64_t>(call.sequence), call.count, call.type);
  } else if (group != nullptr && event->sort == nccl::kPointToPointEvent) {
    const nccl::PointToPoint& call = event->point_to_point;
    Record(*group, call.function, ring::kNone, call.count, call.type);
  }
  return 0;
}

int StopEvent(void* /*handle*/) { return 0; }
int RecordState(void* /*handle*/, int /*state*/, void* /*arguments*/) { return 0; }
int Finalize(void* context) {
  delete static_cast<Communicator*>(context);
  return 0;
}

}  // namespace

extern "C" {
constinit nccl::Plugin4 ncclProfiler_v4 = {
    "steptrace",
    [](void** context, int* events, const char*, uint64_t id, int, int ranks, int, void*) {
      return Init(context, id, events, ranks);
    },
    StartEvent<uint8_t>,
    StopEvent,
    RecordState,
    Finalize};
constinit nccl::Plugin5 ncclProfiler_v5 = {
    "steptrace",
    [](void** context, uint64_t id, int* events, const char*, int, int ranks, int, void*) {
      return Init(context, id, events, ranks);
    },
    StartEvent<uint64_t>,
    StopEvent,
    RecordState,
    Finalize};
}

}  // namespace steptrace::probe
