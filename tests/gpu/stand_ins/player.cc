// A stand-in for a CUDA program and its driver. It plays the lines of its input, whose fields are
// parted by tabs. tests/gpu/tape.py writes them. Times count from the last "origin".
#include <cupti_activity.h>
#include <dlfcn.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <functional>
#include <iostream>
#include <map>
#include <set>
#include <thread>
#include <vector>

#include "absl/strings/str_split.h"
#include "steptrace.h"
#include "tests/gpu/stand_ins/cupti.h"
#include "tests/gpu/stand_ins/nccl.h"

namespace {

class Player {
 public:
  void Play(const std::string& line) {
    fields_ = absl::StrSplit(line, '\t');
    actions_.at(fields_[0])();
  }

 private:
  int64_t Number(size_t at) const { return std::stoll(fields_.at(at)); }
  uint64_t Time(size_t at) const { return fields_.at(at) == "-" ? 0 : origin_ns_ + Number(at); }
  const char* Text(size_t at) { return texts_.insert(fields_.at(at)).first->c_str(); }

  // Its fields are the start, the end, the GPU, the stream and the correlation id.
  template <typename Record>
  void Work(Record record) const {
    record.start = Time(1);
    record.end = Time(2);
    record.deviceId = Number(3);
    record.streamId = Number(4);
    record.correlationId = Number(5);
    stand_in::Emit(1, &record, sizeof record, record.end);
  }

  void Call(uint64_t start_ns, uint64_t end_ns, uint32_t correlation, const char* name) {
    const bool of_driver = std::strncmp(name, "cuda", 4) != 0;
    const CUpti_ActivityAPI record = {
        of_driver ? CUPTI_ACTIVITY_KIND_DRIVER : CUPTI_ACTIVITY_KIND_RUNTIME,
        stand_in::CallId(name),
        start_ns,
        end_ns,
        0,
        thread_,
        correlation};
    stand_in::Announce(of_driver, record.cbid);
    stand_in::Emit(0, &record, sizeof record, end_ns);
  }

  void Device() {
    CUpti_ActivityDevice5 record = {.kind = CUPTI_ACTIVITY_KIND_DEVICE,
                                    .globalMemorySize = 80ULL << 30,
                                    .id = static_cast<uint32_t>(Number(1)),
                                    .name = "Stand-in GPU",
                                    .isCudaVisible = static_cast<uint8_t>(Number(3))};
    std::memset(&record.uuid, static_cast<int>(Number(2)), sizeof record.uuid);
    stand_in::Emit(0, &record, sizeof record, 0);
  }

  static void Inject() {
    const char* path = std::getenv("CUDA_INJECTION64_PATH");
    void* library = path != nullptr ? dlopen(path, RTLD_NOW) : nullptr;
    if (library != nullptr &&
        reinterpret_cast<int (*)()>(dlsym(library, "InitializeInjection"))() != 1)
      std::abort();
  }

  // As a profiler does that does not subscribe.
  static void TakeRecords() {
    cuptiActivityRegisterCallbacks(
        [](uint8_t** buffer, size_t* size, size_t*) {
          *size = 1 << 20;
          *buffer = new uint8_t[*size];
        },
        [](CUcontext, uint32_t, uint8_t*, size_t, size_t) {});
  }

  static void Fork() {
    const pid_t child = fork();
    if (child == 0) std::exit(0);
    int status = 1;
    if (waitpid(child, &status, 0) != child || status != 0) std::abort();
  }

  std::vector<std::string> fields_;
  std::set<std::string> texts_;
  int64_t origin_ns_ = 0;
  const uint32_t thread_ = syscall(SYS_gettid);
  const std::map<std::string, std::function<void()>> actions_ = {
      {"declare", [this] { stand_in::CallId(Text(1)); }},
      {"inject", Inject},
      {"device", [this] { Device(); }},
      {"origin", [this] { origin_ns_ = steptrace_now() + Number(1); }},
      {"wait",
       [this] {
         std::this_thread::sleep_for(
             std::chrono::nanoseconds(origin_ns_ + Number(1) - steptrace_now()));
       }},
      {"step",
       [this] { steptrace_step(Number(3), origin_ns_ + Number(1), origin_ns_ + Number(2)); }},
      {"call", [this] { Call(Time(1), Time(2), Number(3), Text(4)); }},
      {"kernel",
       [this] {
         Work(CUpti_ActivityKernel10{.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                                     .registersPerThread = 32,
                                     .gridX = 70000,
                                     .gridY = 2,
                                     .gridZ = 1,
                                     .blockX = 128,
                                     .blockY = 1,
                                     .blockZ = 1,
                                     .name = Text(6)});
       }},
      {"copy",
       [this] {
         Work(CUpti_ActivityMemcpy6{.kind = CUPTI_ACTIVITY_KIND_MEMCPY,
                                    .copyKind = static_cast<uint8_t>(Number(6)),
                                    .srcKind = 2,
                                    .dstKind = 3,
                                    .bytes = 4096});
       }},
      {"peer_copy",
       [this] {
         Work(CUpti_ActivityMemcpyPtoP4{
             .kind = CUPTI_ACTIVITY_KIND_MEMCPY2, .copyKind = 10, .srcKind = 3, .dstKind = 3});
       }},
      {"memset", [this] { Work(CUpti_ActivityMemset4{.kind = CUPTI_ACTIVITY_KIND_MEMSET}); }},
      {"begin", []() { steptrace_step_begin(STEPTRACE_NONE); }},
      {"end", steptrace_step_end},
      {"launch_now",
       [this] { Call(steptrace_now() - 200, steptrace_now(), Number(1), "cuLaunchKernelEx"); }},
      {"collective",
       [this] {
         stand_in::Enqueue(static_cast<int>(Number(1)), 0xabc, 8, Text(2), Number(3), Number(4),
                           Text(5));
       }},
      {"drop", [this] { stand_in::DropRecords(Number(1)); }},
      {"subscribe",
       [] {
         std::cout << cuptiSubscribe(
                          nullptr,
                          [](void*, CUpti_CallbackDomain, CUpti_CallbackId, const void*) {},
                          nullptr)
                   << std::endl;
       }},
      {"take_records", TakeRecords},
      {"yield", steptrace_yield_gpus},
      {"fork", Fork},
      {"tell_use",
       [] { std::cout << stand_in::HasSubscriber() << stand_in::IsInUse() << std::endl; }},
      {"tell_cost", [] { std::cout << stand_in::NanosecondsForEachRecord() << std::endl; }},
  };
};

}  // namespace

int main() {
  std::ios::sync_with_stdio(false);
  // CUPTI's records point to its names until the process has ended.
  static Player* const player = new Player();
  for (std::string line; std::getline(std::cin, line);) player->Play(line);
  return 0;
}
