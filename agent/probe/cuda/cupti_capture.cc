// Records all GPU work through CUPTI, from when the driver loads this library until the process
// ends or another profiler wants CUPTI.
#include <poll.h>

#include <chrono>
#include <mutex>
#include <utility>

#include "../steptrace.h"
#include "buffer_pool.h"
#include "cupti_records.h"

namespace steptrace::probe {
namespace {

using ring::Type;

constexpr int kFlushMs = 200;
// An idle GPU is told from a CUPTI that has been taken from us by listening for launches this long.
constexpr int64_t kListenNs = 1'000'000'000;
constexpr std::array kKinds = {CUPTI_ACTIVITY_KIND_DEVICE, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                               CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_MEMCPY2,
                               CUPTI_ACTIVITY_KIND_MEMSET};

class Capture;
// CUPTI's callbacks take no argument of ours. It is never destroyed.
Capture* capture = nullptr;

class Capture {
 public:
  Capture(const Cupti& cupti, Process& process)
      : cupti_(cupti), process_(process), records_(cupti, process) {}

  // Returns why it could not start, or null.
  const char* Start() {
    const auto on_launch = [](void*, CUpti_CallbackDomain, CUpti_CallbackId, const void* call) {
      capture->launches_heard_ +=
          static_cast<const CUpti_CallbackData*>(call)->callbackSite == CUPTI_API_EXIT;
    };
    const CUptiResult subscribed = cupti_.Subscribe(&subscriber_, on_launch, nullptr);
    if (subscribed == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED)
      return "another profiler has CUPTI";
    if (subscribed != CUPTI_SUCCESS) return "CUPTI does not work with this driver";
    cupti_.SetThreadIdType(CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM);
    synced_ns_ = NowNs();
    if (cupti_.RegisterTimestampCallback([] { return static_cast<uint64_t>(NowNs()); }) !=
            CUPTI_SUCCESS ||
        cupti_.RegisterCallbacks(Lend, TakeBack) != CUPTI_SUCCESS || !Switch(true)) {
      Leave();
      return "CUPTI refused to trace";
    }
    process_.header().device_start_ns = synced_ns_.load();
    StartThread(
        "steptrace-gpu",
        [](void*) -> void* {
          while (capture->Tend()) poll(nullptr, 0, kFlushMs);
          return nullptr;
        },
        nullptr);
    return nullptr;
  }

  // With no reason, the process is ending.
  void Stop(const char* reason) {
    // Any call into CUPTI can hang a forked child.
    if (getpid() != pid_) return;
    const std::unique_lock lock(mutex_, std::chrono::seconds(reason == nullptr ? 2 : 30));
    if (!lock || over_) return;
    // Work that has not ended comes with no times, and so marks its own step alone.
    if (reason != nullptr) Switch(false);
    Flush(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    Sync(NowNs());
    over_ = true;
    if (reason == nullptr) return;
    GiveUp(reason);
    Leave();
  }

 private:
  static void Lend(uint8_t** buffer, size_t* size, size_t* most_records) {
    const KeepErrno keep;
    const std::span<uint8_t> lent = capture->pool_.Lend(NowNs());
    *buffer = lent.data();
    *size = lent.size();
    *most_records = capture->pool_.MostRecords();
    ++capture->exchanges_;
  }

  static void TakeBack(CUcontext /*context*/, uint32_t /*stream*/, uint8_t* buffer, size_t /*size*/,
                       size_t used) {
    const KeepErrno keep;
    Capture& self = *capture;
    ++self.exchanges_;
    self.delivered_bytes_ += used;
    if (!self.over_ && getpid() == self.pid_) {
      if (self.pool_.IsScratch(buffer))
        self.NoteLost(used / sizeof(CUpti_ActivityKernel9) + 1, self.synced_ns_);
      if (const int64_t lent_ns = self.pool_.LentNs(buffer))
        self.NoteLost(self.records_.Write({buffer, used}), lent_ns);
    }
    self.pool_.TakeBack(buffer);
  }

  template <typename Visit>
  void ForEachCall(Visit visit) const {
    for (const CUpti_CallbackDomain domain :
         {CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_CB_DOMAIN_DRIVER_API}) {
      for (CUpti_CallbackId id = 1; id < CuptiRecords::kMostCalls; ++id) {
        if (const ring::Name name = records_.CallName(domain, id))
          visit(domain, id, ring::KindOf(name));
      }
    }
  }

  bool Switch(bool on) const {
    const auto set = on ? cupti_.Enable : cupti_.Disable;
    bool works = true;
    for (const CUpti_ActivityKind kind : kKinds) works &= set(kind) == CUPTI_SUCCESS;
    if (cupti_.EnableRuntimeApi == nullptr || cupti_.EnableDriverApi == nullptr)
      return set(CUPTI_ACTIVITY_KIND_RUNTIME) == CUPTI_SUCCESS &&
             set(CUPTI_ACTIVITY_KIND_DRIVER) == CUPTI_SUCCESS && works;
    ForEachCall([&](CUpti_CallbackDomain domain, CUpti_CallbackId id, ring::Kind) {
      (domain == CUPTI_CB_DOMAIN_DRIVER_API ? cupti_.EnableDriverApi : cupti_.EnableRuntimeApi)(id,
                                                                                                on);
    });
    return works;
  }

  // It costs every launch something, so it is on only while no buffer moves.
  void Listen(bool on) {
    if (std::exchange(listening_, on) == on) return;
    ForEachCall([&](CUpti_CallbackDomain domain, CUpti_CallbackId id, ring::Kind kind) {
      if (kind == ring::Kind::kLaunch) cupti_.EnableCallback(on, subscriber_, domain, id);
    });
    launches_heard_ = 0;
  }

  // Leaves CUPTI as it was found, and gets our buffers back before anyone else can be handed them.
  // cuptiFinalize is not safe here.
  void Leave() {
    over_ = true;
    Switch(false);
    cupti_.FlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    cupti_.SetThreadIdType(CUPTI_ACTIVITY_THREAD_ID_TYPE_DEFAULT);
    cupti_.Unsubscribe(subscriber_);
  }

  void GiveUp(const char* reason) {
    over_ = true;
    process_.LoseDevices(reason, synced_ns_);
  }

  void NoteLost(uint64_t records, int64_t since_ns) {
    if (records == 0 || Process::Observed(false) == nullptr) return;
    const ring::Event loss = {.type = Type::kLost,
                              .start_ns = since_ns,
                              .end_ns = NowNs(),
                              .b = static_cast<int64_t>(records)};
    if (!process_.ring().TryPush(loss)) process_.ring().Drop(records);
  }

  bool Flush(uint32_t flags) {
    if (cupti_.FlushAll(flags) != CUPTI_SUCCESS) return false;
    size_t dropped = 0;
    if (cupti_.GetNumDroppedRecords(nullptr, 0, &dropped) == CUPTI_SUCCESS)
      NoteLost(dropped, synced_ns_);
    return true;
  }

  void Sync(int64_t time_ns) {
    synced_ns_ = time_ns = std::max(time_ns, synced_ns_.load());
    if (Process::Observed(false) != nullptr)
      process_.ring().TryPush({.type = Type::kSynced, .start_ns = time_ns, .end_ns = time_ns});
  }

  // Returns whether to go on.
  bool Tend() {
    const std::lock_guard lock(mutex_);
    if (over_) return false;
    const int64_t start_ns = NowNs();
    const size_t heard = launches_heard_;
    if (!Flush(0)) {
      GiveUp("CUPTI failed");
      Leave();
      return false;
    }
    pool_.SetSize(delivered_bytes_.exchange(0) / 2);
    const BufferPool::Loans loans = pool_.Outstanding();
    const bool silent = exchanges_.exchange(0) == 0;
    // Some profilers take CUPTI's records without subscribing. Then there are more launches than
    // our buffers could hold, and what is switched on is now theirs.
    if (silent && heard * sizeof(CUpti_ActivityAPI) > 2 * loans.bytes) {
      GiveUp("another profiler took CUPTI");
      cupti_.Unsubscribe(subscriber_);
      return false;
    }
    Listen(silent);
    Sync(std::min(silent ? start_ns - kListenNs : start_ns, loans.oldest_ns));
    return true;
  }

  const Cupti cupti_;
  Process& process_;
  const CuptiRecords records_;
  const pid_t pid_ = getpid();
  BufferPool pool_;
  CUpti_SubscriberHandle subscriber_ = nullptr;
  // CUPTI's callbacks never take it.
  std::timed_mutex mutex_;
  bool listening_ = false;
  std::atomic<bool> over_ = false;
  std::atomic<int64_t> synced_ns_ = 0;
  std::atomic<size_t> exchanges_ = 0;
  std::atomic<size_t> delivered_bytes_ = 0;
  std::atomic<size_t> launches_heard_ = 0;
};

}  // namespace

// The driver calls this inside cuInit, so it must make no CUDA call. Anything but 1 fails that.
extern "C" int InitializeInjection() {
  static std::atomic<bool> called = false;
  const KeepErrno keep;
  Process* const process = Process::Get();
  if (process == nullptr || called.exchange(true)) return 1;
  if (Process::yielded) {
    process->LoseDevices(Process::kYielded, NowNs());
    return 1;
  }
  const std::optional<Cupti> cupti = Cupti::Load();
  if (cupti) capture = new Capture(*cupti, *process);
  if (const char* failure = cupti ? capture->Start() : "there is no libcupti of CUDA 12 or 13") {
    process->LoseDevices(failure, NowNs());
    return 1;
  }
  Process::stop_devices = [](const char* reason) { capture->Stop(reason); };
  // Being the later, this runs before CUPTI's own handler.
  std::atexit([] { capture->Stop(nullptr); });
  return 1;
}

}  // namespace steptrace::probe
