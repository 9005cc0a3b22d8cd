// The calls of steptrace.h.
#include <pthread.h>

#include <algorithm>
#include <bit>

#include <sys/syscall.h>
#include <unistd.h>

#include "process.h"
#include "steptrace.h"

namespace steptrace::probe {
namespace {

using ring::Kind;
using ring::Name;
using ring::Type;
constexpr auto kRelaxed = std::memory_order_relaxed;

static_assert(STEPTRACE_NONE == ring::kNone &&
              STEPTRACE_COLLECTIVE_CALL == static_cast<int>(Kind::kCollectiveCall));

struct OpenSpan {
  Name name;
  Name group;
  int64_t start_ns;
  int64_t sequence;
  int64_t bytes;
};

struct Thread {
  uint32_t id;
  uint32_t depth;
  ThreadClock clock;
  std::array<OpenSpan, 64> open;
};

constinit thread_local Thread this_thread{};
constinit std::atomic<int64_t> steps_ended = 0;

void AfterFork() {
  this_thread = {};
  steps_ended = 0;
}
[[maybe_unused]] const int kHooked = pthread_atfork(nullptr, nullptr, AfterFork);

Thread& ThisThread() {
  Thread* thread = &this_thread;
  // Without this, the compiler looks the address up again for each use.
  asm("" : "+r"(thread));
  if (thread->id == 0) thread->id = static_cast<uint32_t>(syscall(SYS_gettid));
  return *thread;
}

bool Leads(const Thread& thread, const ring::Header& header) {
  const uint32_t leader = header.step_thread.load(kRelaxed);
  return thread.id == (leader != 0 ? leader : header.pid);
}

void SetPhase(const OpenSpan& span, ring::Header& header) {
  header.phase.store(span.name, kRelaxed);
  header.phase_start_ns.store(span.start_ns, kRelaxed);
}

void OpenStep(ring::Header& header, int64_t time_ns) {
  header.step_thread = ThisThread().id;
  header.step_start_ns = time_ns;
}

void CloseStep(Process& process, int64_t time_ns, uint8_t flags = 0) {
  ring::Header& header = process.header();
  const int64_t start_ns = header.step_start_ns;
  if (start_ns == 0) return;
  header.between_steps = true;
  process.ring().Push({.type = Type::kStep,
                       .flags = header.steps_are_marked ? flags : ring::kInferred,
                       .track = ThisThread().id,
                       .start_ns = start_ns,
                       .end_ns = std::max(time_ns, start_ns),
                       .a = header.step++,
                       .b = ++steps_ended,
                       .c = static_cast<int64_t>(header.dropped.load())});
  header.step_start_ns = 0;
}

// A step that a hook had opened gives way to the program's own. Returns its start, or zero.
int64_t TakeOverSteps(ring::Header& header) {
  return header.steps_are_marked.exchange(true) ? 0 : header.step_start_ns.exchange(0);
}

inline void Begin(Name name, Name group, int64_t sequence, int64_t bytes) {
  Process* process = Process::Recording();
  if (process == nullptr) return;
  Thread& thread = ThisThread();
  if (thread.depth == thread.open.size()) return process->ring().Drop(1);
  const OpenSpan& span =
      thread.open[thread.depth++] = {name, group, thread.clock.NowNs(), sequence, bytes};
  if (ring::Header& header = process->header(); Leads(thread, header)) {
    SetPhase(span, header);
    const Kind kind = ring::KindOf(name);
    if (kind >= Kind::kInput && kind <= Kind::kBackward)
      header.between_steps.store(false, kRelaxed);
  }
}

void Read(Type type, Name name, double value) {
  Process* process = Process::Recording();
  if (process == nullptr) return;
  const int64_t now_ns = steptrace_now();
  const bool between_steps = process->header().between_steps.load(kRelaxed);
  process->ring().Push({.type = type,
                        .flags = between_steps ? ring::kBetweenSteps : uint8_t{0},
                        .name = name,
                        .track = ThisThread().id,
                        .start_ns = now_ns,
                        .end_ns = now_ns,
                        .a = std::bit_cast<int64_t>(value)});
}

}  // namespace

extern "C" {

steptrace_name steptrace_intern(const char* text, steptrace_kind kind) {
  Process* process = Process::Get();
  if (process == nullptr || text == nullptr) return 0;
  const bool known = static_cast<unsigned>(kind) <= STEPTRACE_COLLECTIVE_CALL;
  return process->ring().Intern(text, known ? static_cast<Kind>(kind) : Kind::kOther);
}

int64_t steptrace_now() { return ThisThread().clock.NowNs(); }

void steptrace_step_begin(int64_t number) {
  Process* process = Process::Recording();
  if (process == nullptr) return;
  ring::Header& header = process->header();
  const int64_t now_ns = steptrace_now();
  TakeOverSteps(header);
  CloseStep(*process, now_ns);
  if (number != STEPTRACE_NONE) header.step = number;
  header.between_steps = false;
  OpenStep(header, now_ns);
}

void steptrace_step_end() {
  Process* process = Process::Recording();
  if (process != nullptr && process->header().steps_are_marked)
    CloseStep(*process, steptrace_now());
}

void steptrace_step_fail() {
  Process* process = Process::Recording();
  if (process != nullptr && process->header().steps_are_marked)
    CloseStep(*process, steptrace_now(), ring::kUnfinished);
}

void steptrace_step_cancel() {
  if (Process* process = Process::Get(); process != nullptr) process->header().step_start_ns = 0;
}

void steptrace_step(int64_t number, int64_t start_ns, int64_t end_ns) {
  Process* process = Process::Recording();
  if (process == nullptr) return;
  TakeOverSteps(process->header());
  steptrace_set_step(number);
  OpenStep(process->header(), start_ns);
  CloseStep(*process, end_ns);
}

void steptrace_step_mark(int64_t first_start_ns) {
  Process* process = Process::Recording();
  if (process == nullptr) return;
  ring::Header& header = process->header();
  const int64_t now_ns = steptrace_now();
  // A hook that has found a step before the first mark has found the step that this one ends.
  const bool found = TakeOverSteps(header) != 0 && steps_ended > 0;
  if (!found && header.step_start_ns == 0) OpenStep(header, std::min(first_start_ns, now_ns));
  CloseStep(*process, now_ns);
  header.between_steps = false;
  OpenStep(header, now_ns);
}

void steptrace_step_infer(int64_t time_ns) {
  Process* process = Process::Recording();
  if (process == nullptr || process->header().steps_are_marked) return;
  CloseStep(*process, time_ns);
  OpenStep(process->header(), time_ns);
}

void steptrace_set_step(int64_t number) {
  Process* process = Process::Get();
  if (process != nullptr && number != STEPTRACE_NONE) process->header().step = number;
}

void steptrace_begin(steptrace_name name) { Begin(name, 0, ring::kNone, ring::kNone); }

void steptrace_collective_begin(steptrace_name name, steptrace_name group, int64_t sequence,
                                int64_t bytes) {
  Process* process = Process::Recording();
  if (process == nullptr) return;
  process->NoteCollective(name, group, sequence);
  Begin(name, group, sequence, bytes);
}

void steptrace_end(steptrace_name name) {
  Thread& thread = ThisThread();
  uint32_t at = thread.depth;
  while (at > 0 && thread.open[at - 1].name != name) --at;
  if (at == 0) return;
  // A span is open, so the process is recording.
  Process& process = *Process::Recording();
  const OpenSpan& span = thread.open[at - 1];
  process.ring().Push({.type = Type::kSpan,
                       .name = name,
                       .track = thread.id,
                       .extra = span.group,
                       .start_ns = span.start_ns,
                       .end_ns = thread.clock.NowNs(),
                       .a = span.sequence,
                       .b = span.bytes});
  for (; at < thread.depth; ++at) thread.open[at - 1] = thread.open[at];
  --thread.depth;
  if (ring::Header& header = process.header(); Leads(thread, header))
    SetPhase(thread.depth > 0 ? thread.open[thread.depth - 1] : OpenSpan(), header);
}

void steptrace_span(steptrace_name name, int64_t start_ns, int64_t end_ns) {
  Process* process = Process::Recording();
  if (process == nullptr) return;
  process->ring().Push({.type = Type::kSpan,
                        .name = name,
                        .track = ThisThread().id,
                        .start_ns = start_ns,
                        .end_ns = end_ns});
}

void steptrace_value(steptrace_name name, double value) { Read(Type::kValue, name, value); }

void steptrace_count(steptrace_name name, double amount) { Read(Type::kCount, name, amount); }

void steptrace_memory(int32_t gpu, int64_t allocated_bytes, int64_t reserved_bytes) {
  Process* process = Process::Recording();
  if (process == nullptr) return;
  const int64_t now_ns = steptrace_now();
  process->ring().Push({.type = Type::kMemory,
                        .gpu = gpu < 0 ? ring::kHost : static_cast<uint16_t>(gpu),
                        .track = ThisThread().id,
                        .start_ns = now_ns,
                        .end_ns = now_ns,
                        .a = allocated_bytes,
                        .b = reserved_bytes});
}

void steptrace_gpu(int32_t gpu, const char* uuid, const char* model, int64_t memory_bytes) {
  Process* process = Process::Get();
  if (process == nullptr || uuid == nullptr || model == nullptr) return;
  process->Identify("gpu." + std::to_string(gpu),
                    std::string(uuid) + ' ' + std::to_string(memory_bytes) + ' ' + model);
}

void steptrace_yield_gpus() {
  const KeepErrno keep;
  Process::yielded = true;
  if (const auto stop = Process::stop_devices.load()) stop(Process::kYielded);
}

void steptrace_tag(const char* key, const char* value) {
  if (Process* process = Process::Get(); process != nullptr) {
    process->ring().Tag(steptrace_intern(key, STEPTRACE_OTHER),
                        steptrace_intern(value, STEPTRACE_OTHER));
  }
}

void steptrace_stack(const char* text) {
  Process* process = Process::Observed(false);
  if (process == nullptr || text == nullptr) return;
  auto& stack = process->header().stack;
  stack[std::string_view(text).copy(stack.data(), stack.size() - 1)] = '\0';
}

void steptrace_set_rank(int32_t rank, int32_t world_size) {
  Process* process = Process::Get();
  if (process == nullptr) return;
  process->Identify("rank", std::to_string(rank));
  process->Identify("world_size", std::to_string(world_size));
}

void steptrace_exiting(int code, const char* reason) { Process::Exiting(code, reason); }

}  // extern "C"
}  // namespace steptrace::probe
