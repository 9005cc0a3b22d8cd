// The probe's state in one process. It is made on first use and never destroyed, so threads may go
// on recording while the process exits.
#pragma once

#include <cerrno>

#include "agent_link.h"
#include "clock.h"
#include "ring_writer.h"

namespace steptrace::probe {

// Puts errno back at the end of a scope.
class KeepErrno {
 public:
  ~KeepErrno() { errno = value_; }

 private:
  const int value_ = errno;
};

// It is detached, and takes none of the program's signals.
void StartThread(const char* name, void* (*run)(void*), void* argument);

class Process {
 public:
  // These two are null if there can be no ring. The first is for names and tags, which by
  // themselves do not make a process known to its agent.
  static Process* Get();
  static Process* Recording() {
    Process* process = recording_.load(std::memory_order_acquire);
    return process != nullptr ? process : StartRecording();
  }

  // For what is seen of a process without its asking. Null unless it is recording, or `start` and
  // it is not a helper of one that is.
  static Process* Observed(bool start);

  // Ends the tracing of GPUs, for a reason or else because the process is ending. Null if there is
  // none.
  static inline std::atomic<void (*)(const char* reason)> stop_devices = nullptr;
  // If so before CUDA starts, CUPTI is left alone when it does.
  static inline std::atomic<bool> yielded = false;
  static constexpr const char* kYielded = "the program started a profiler of its own";
  void LoseDevices(const char* reason, int64_t since_ns);

  // Only a process that has recorded says so.
  static void Exiting(int code, const char* reason);

  ring::Writer& ring() { return *ring_; }
  ring::Header& header() { return ring_->header(); }
  void Identify(std::string_view key, std::string_view value);
  // Shows a collective as soon as it is enqueued, since one that hangs never ends.
  void NoteCollective(ring::Name name, ring::Name group, int64_t sequence) {
    header().collective.store(name, std::memory_order_relaxed);
    header().collective_group.store(group, std::memory_order_relaxed);
    header().collective_sequence.store(sequence, std::memory_order_relaxed);
  }

 private:
  explicit Process(std::unique_ptr<ring::Writer> ring);
  static Process* StartRecording();
  static void AfterFork();
  static void* KeepInTouch(void* self);

  static const bool kHooked;
  static inline std::atomic<Process*> recording_ = nullptr;

  const std::unique_ptr<ring::Writer> ring_;
  AgentLink link_;
};

}  // namespace steptrace::probe
