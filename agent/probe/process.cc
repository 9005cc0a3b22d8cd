#include "process.h"

#include <pthread.h>
#include <sched.h>

#include <csignal>

namespace steptrace::probe {
namespace {

constexpr int kTickMs = 100;

// The only variables that leave the process. The rest of the environment may hold secrets.
constexpr std::array kIdentityVariables = {"STEPTRACE_JOB",
                                           "STEPTRACE_DEFAULT_JOB",
                                           "STEPTRACE_RUN",
                                           "STEPTRACE_TAGS",
                                           "STEPTRACE_SAMPLE",
                                           "STEPTRACE_STALL_NS",
                                           "RANK",
                                           "WORLD_SIZE",
                                           "TORCHELASTIC_RUN_ID",
                                           "TORCHELASTIC_RESTART_COUNT",
                                           "OMPI_COMM_WORLD_RANK",
                                           "OMPI_COMM_WORLD_SIZE",
                                           "SLURM_JOB_ID",
                                           "SLURM_PROCID",
                                           "SLURM_NTASKS",
                                           "SLURM_RESTART_COUNT",
                                           "TF_CONFIG"};

// The Python package sets this for the children of a process that it records.
const pid_t kTracedPid = [] {
  const char* text = std::getenv("STEPTRACE_TRACED_PID");
  return text != nullptr ? static_cast<pid_t>(std::strtol(text, nullptr, 10)) : 0;
}();

enum Stage { kNotMade, kBeingMade, kMade };
std::atomic<Stage> stage = kNotMade;
// Until it is made, a forked child has its parent's here.
std::atomic<Process*> current = nullptr;

}  // namespace

void StartThread(const char* name, void* (*run)(void*), void* argument) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  if (pthread_t thread; pthread_create(&thread, nullptr, run, argument) == 0) {
    pthread_setname_np(thread, name);
    pthread_detach(thread);
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

Process::Process(std::unique_ptr<ring::Writer> ring)
    : ring_(std::move(ring)), link_(ring_->descriptor()) {}

// Neither a mutex nor a static would do: a fork can copy either while another thread holds it.
Process* Process::Get() {
  for (Stage seen = stage; seen != kMade; seen = stage) {
    if (seen == kBeingMade || !stage.compare_exchange_strong(seen, kBeingMade)) {
      sched_yield();
      continue;
    }
    const KeepErrno keep;
    std::unique_ptr<ring::Writer> ring = ring::Writer::Create();
    if (ring && current != nullptr) ring->Inherit(current.load()->ring());
    current = ring ? new Process(std::move(ring)) : nullptr;
    stage = kMade;
  }
  return current;
}

void Process::Identify(std::string_view key, std::string_view value) {
  ring_->Tag(ring_->Intern(key, ring::Kind::kIdentity), ring_->Intern(value, ring::Kind::kOther));
}

Process* Process::StartRecording() {
  Process* process = Get();
  int64_t unset = 0;
  if (process == nullptr || !process->header().start_ns.compare_exchange_strong(unset, NowNs()))
    return process;
  const KeepErrno keep;
  process->header().now_ns = NowNs();
  // They are read this late because some launchers set them after the process has started.
  for (const char* name : kIdentityVariables) {
    const char* value = std::getenv(name);
    if (value != nullptr) process->Identify(name, value);
  }
  process->link_.Offer();
  recording_ = process;
  StartThread("steptrace", KeepInTouch, process);
  // Nsight and its like put their own library in the place of this one.
  const char* ours = std::getenv("STEPTRACE_INJECTION");
  const char* injected = std::getenv("CUDA_INJECTION64_PATH");
  if (ours != nullptr && injected != nullptr && std::string_view(ours) != injected)
    process->LoseDevices("another tool is in CUDA_INJECTION64_PATH", process->header().start_ns);
  return process;
}

Process* Process::Observed(bool start) {
  Process* process = recording_.load(std::memory_order_acquire);
  return process != nullptr || !start || (kTracedPid != 0 && kTracedPid != getpid())
             ? process
             : StartRecording();
}

void Process::LoseDevices(const char* reason, int64_t since_ns) {
  if (int64_t unset = 0; header().device_stop_ns.compare_exchange_strong(unset, since_ns))
    ring_->Tag(ring_->Intern("no_device_data", ring::Kind::kOther),
               ring_->Intern(reason, ring::Kind::kOther));
}

void* Process::KeepInTouch(void* self) {
  Process& process = *static_cast<Process*>(self);
  ThreadClock::Calibrate();
  while (true) {
    process.link_.Watch(kTickMs);
    process.header().now_ns = NowNs();
    process.link_.Offer();
  }
}

void Process::AfterFork() {
  const KeepErrno keep;
  if (current != nullptr) current.load()->link_.CloseAll();
  recording_ = nullptr;
  stage = kNotMade;
}

void Process::Exiting(int code, const char* reason) {
  const KeepErrno keep;
  if (const auto stop = stop_devices.load()) stop(nullptr);
  Process* process = recording_;
  // A child of vfork or of a bare clone runs no fork handlers.
  if (process == nullptr || process->header().pid != static_cast<uint32_t>(getpid())) return;
  ring::Header& header = process->header();
  if (reason != nullptr) header.exit_reason = process->ring_->Intern(reason, ring::Kind::kOther);
  header.exit_code = code;
  header.now_ns = NowNs();
  header.exiting = 1;
  process->link_.Offer();
}

const bool Process::kHooked =
    pthread_atfork(nullptr, nullptr, AfterFork) == 0 &&
    on_exit([](int status, void*) { Exiting(status & 0xff, nullptr); }, nullptr) == 0;

}  // namespace steptrace::probe
