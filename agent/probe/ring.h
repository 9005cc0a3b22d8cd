// The shared memory through which a process hands events to its agent.
//
//   +--------+------------------+-----------------+---------------------------+
//   | Header | progress, twice  | names           | records                   |
//   | both   | the agent writes | the probe adds  | the probe writes in laps  |
//   +--------+------------------+-----------------+---------------------------+
//
//             tail                      head
//   ... free   | held by the agent | unread |   free ...
//
// A writer claims a position by moving `head`, fills the slot, and publishes it by storing the
// position plus one in its `sequence`. The agent reads while sequences match, and moves `tail` once
// events are on its disk. It trusts nothing here, and never reads `head`.
//
// The memory is a memfd whose size is sealed, so neither side can make the other fault. Pages that
// are never touched cost nothing.
#pragma once

#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <limits>
#include <string>
#include <vector>

namespace steptrace::ring {

inline constexpr uint64_t kMagic = 0x676e697270657473;  // "stepring"
inline constexpr uint32_t kVersion = 1;

inline constexpr uint64_t kRecords = uint64_t{1} << 18;
inline constexpr uint32_t kNameBytes = uint32_t{8} << 20;
inline constexpr uint32_t kLongestName = uint32_t{16} << 10;
inline constexpr size_t kProgressBytes = size_t{4} << 20;
inline constexpr size_t kTags = 256;
inline constexpr int64_t kNone = std::numeric_limits<int64_t>::min();
inline constexpr uint16_t kHost = 0xffff;

// Up to kCollectiveCall, these are steptrace_kind.
enum class Kind : uint8_t {
  kOther,
  kInput,
  kForward,
  kBackward,
  kOptimizer,
  kCheckpoint,
  kEvaluation,
  kGc,
  kCollective,
  kCollectiveCall,
  // Of runtime calls.
  kLaunch,
  kRuntimeCall,
  // Of work.
  kKernel,
  kCopy,
  kCopyToDevice,
  kMemset,
  // A tag's key that tells who the process is. Such tags are not stored.
  kIdentity,
};

// A kind in the top byte, and below it a quarter of the place among the names where a 32-bit length
// and then the text are. Place 0 is a name for which there was no room.
using Name = uint32_t;
constexpr Name MakeName(Kind kind, uint32_t place) {
  return static_cast<uint32_t>(kind) << 24 | place / 4;
}
constexpr Kind KindOf(Name name) { return static_cast<Kind>(name >> 24); }
constexpr uint32_t PlaceOf(Name name) { return (name & 0xffffff) * 4; }

// What each type of event has in its other fields:
//
//            name  track   extra      a            b         c
//   kSpan    yes   thread  group      sequence     bytes                 for a collective
//   kStep          thread             number       ordinal   drops so far
//   kValue   yes   thread             a double
//   kCount   yes   thread             a double
//   kMemory        thread             allocated    reserved
//   kCall    yes   thread             correlation
//   kWork    yes   stream  registers  correlation  grid      block       or bytes in b
//   kLost                             correlation  count                 of records
//   kGpuSample             total MiB  used         SM's MHz  throttling
//
// kSynced says that all calls and work from before it have been written. kLost is for records from
// between its times. Only an agent adds a kGpuSample.
enum class Type : uint8_t {
  kSpan = 1,
  kStep,
  kValue,
  kCount,
  kMemory,
  kCall,
  kWork,
  kSynced,
  kLost,
  kGpuSample
};

// Of a step: a hook found it, and the program did not mark it.
inline constexpr uint8_t kInferred = 1;
// Of a value or a count: a step has ended, and the next has yet to do anything.
inline constexpr uint8_t kBetweenSteps = 2;
// Of a collective call: its kernel is the last that its thread launched.
inline constexpr uint8_t kAfterLaunch = 4;
// Of a loss: the record came, but with no times.
inline constexpr uint8_t kUntimed = 8;
// Of a step: a failure cut it short.
inline constexpr uint8_t kUnfinished = 16;

// Times are Unix time. An instant ends where it starts.
struct Event {
  Type type;
  uint8_t flags = 0;
  uint16_t gpu = kHost;
  Name name = 0;
  uint32_t track = 0;
  uint32_t extra = 0;
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  int64_t a = kNone;
  int64_t b = kNone;
  int64_t c = kNone;
};

struct alignas(64) Record {
  std::atomic<uint64_t> sequence;
  Event event;
};

// The padding keeps what different threads write on different cache lines.
// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding)
struct Header {
  uint64_t magic;
  uint32_t version;
  // As the process sees it.
  uint32_t pid;
  // Random.
  uint64_t id;

  alignas(64) std::atomic<uint64_t> head;
  alignas(64) std::atomic<uint64_t> tail;

  alignas(64) std::atomic<uint64_t> dropped;
  // When it first recorded, and its clock, which a thread of the probe keeps setting.
  std::atomic<int64_t> start_ns;
  std::atomic<int64_t> now_ns;
  std::atomic<uint32_t> names_used;
  // Set last, after the next two.
  std::atomic<uint32_t> exiting;
  std::atomic<int32_t> exit_code;
  std::atomic<Name> exit_reason;
  // When tracing of its GPUs began, and since when it has had none. Each is zero until then.
  std::atomic<int64_t> device_start_ns;
  std::atomic<int64_t> device_stop_ns;

  // Where the process is. The start is zero while no step is open.
  alignas(64) std::atomic<int64_t> step;
  std::atomic<int64_t> step_start_ns;
  std::atomic<uint32_t> step_thread;
  std::atomic<bool> steps_are_marked;
  std::atomic<bool> between_steps;
  // The innermost open span of the thread that marks steps.
  std::atomic<Name> phase;
  std::atomic<int64_t> phase_start_ns;
  std::atomic<Name> collective;
  std::atomic<Name> collective_group;
  std::atomic<int64_t> collective_sequence;

  // Where the program is, in its own words. It may be read half written.
  alignas(64) std::array<char, 1024> stack;

  // A key's name in the high half and a value's in the low, up to the first zero.
  alignas(64) std::array<std::atomic<uint64_t>, kTags> tags;
};

struct Memory {
  alignas(4096) Header header;
  alignas(4096) std::array<std::array<char, kProgressBytes>, 2> progress;
  std::array<char, kNameBytes> names;
  std::array<Record, kRecords> records;
};

static_assert(sizeof(Record) == 64 && sizeof(Memory) == 4096 + (32 << 20));
static_assert(std::atomic<uint64_t>::is_always_lock_free);

// A folder that only this user may enter.
inline std::string UserFolder() { return "/tmp/steptrace-" + std::to_string(geteuid()); }

// Where a probe looks for its agent, in order. It connects, sends one byte with the memfd, and
// keeps the connection open for as long as it lives.
inline std::vector<std::string> AgentSockets() {
  const char* chosen = std::getenv("STEPTRACE_SOCKET");
  if (chosen != nullptr && *chosen != '\0') return {chosen};
  return {"/run/steptrace/agent.sock", UserFolder() + "/agent.sock"};
}

}  // namespace steptrace::ring
