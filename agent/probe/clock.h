// The probe's time: Unix time as it was when the probe was loaded, plus monotonic time since.
#pragma once

#include <atomic>
#include <cstdint>
#include <ctime>

namespace steptrace::probe {

inline int64_t ClockNs(clockid_t clock) {
  timespec time = {};
  clock_gettime(clock, &time);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

inline const int64_t kEpochOffsetNs = ClockNs(CLOCK_REALTIME) - ClockNs(CLOCK_MONOTONIC);
inline int64_t NowNs() { return ClockNs(CLOCK_MONOTONIC) + kEpochOffsetNs; }

inline uint64_t Cycles() {
#ifdef __x86_64__
  return __builtin_ia32_rdtsc();
#else
  return 0;
#endif
}

// Two readings of the system's clock would be most of a span's cost. So for some 100 µs after one,
// a thread counts on from it by the processor's cycles, at a rate that is a little too low. It is
// then at most 0.2 µs behind, and never goes back.
class ThreadClock {
 public:
  int64_t NowNs() {
    const uint64_t rate = rate_.load(std::memory_order_relaxed);
    if (const uint64_t since = Cycles() - cycles_; since < kReach && rate != 0)
      return ns_ + static_cast<int64_t>(since * rate >> 32);
    ns_ = probe::NowNs();
    cycles_ = Cycles();
    return ns_;
  }

  // Measures the rate, in a tenth of a second, if the kernel itself keeps time by the cycles.
  static void Calibrate();

 private:
  static constexpr uint64_t kReach = 1 << 18;
  // Nanoseconds for 2^32 cycles, or zero.
  static inline std::atomic<uint64_t> rate_ = 0;

  uint64_t cycles_ = 0;
  int64_t ns_ = 0;
};

}  // namespace steptrace::probe
