// The names and small facts that every part shares.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "steptrace/v1/records.pb.h"

namespace steptrace {

namespace pb = v1;

inline constexpr int64_t kMicrosecond = 1000;
inline constexpr int64_t kMillisecond = 1'000'000;
inline constexpr int64_t kSecond = 1'000'000'000;

// Times and durations stay within this, so that the sum or difference of two cannot overflow.
// As a date it is in the year 2116.
inline constexpr int64_t kTimeLimit = (int64_t{1} << 62) - 1;

// A shape may have this many fields.
inline constexpr size_t kMaxFields = 4096;

// A device is a GPU's index, a TPU's plus kFirstTpu, or kHost.
inline constexpr int32_t kHost = -1;
inline constexpr int32_t kFirstTpu = 1 << 20;
// The rank's GPU, where a log does not say which that is.
inline constexpr int32_t kSomeGpu = kFirstTpu - 1;

// The device of any message with an optional `gpu`.
template <typename Message>
int32_t DeviceOf(const Message& message) {
  return message.has_gpu() ? message.gpu() : kHost;
}

// "gpu:0", "tpu:0", "cpu", or "gpu" for kSomeGpu.
std::string DeviceName(int32_t device);

inline bool IsKernel(pb::Role role) {
  return role == pb::ROLE_COMPUTE || role == pb::ROLE_COMMUNICATION;
}

inline bool IsWork(pb::Role role) {
  return IsKernel(role) || role == pb::ROLE_COPY || role == pb::ROLE_COPY_TO_DEVICE;
}

inline bool IsRuntimeCall(pb::Role role) {
  return role == pb::ROLE_RUNTIME_CALL || role == pb::ROLE_KERNEL_LAUNCH;
}

inline bool IsPhase(pb::Role role) {
  return role == pb::ROLE_FORWARD || role == pb::ROLE_BACKWARD || role == pb::ROLE_CHECKPOINT ||
         role == pb::ROLE_EVALUATION || role == pb::ROLE_GC;
}

// A span in which the framework does something on the host.
inline bool IsHostOp(pb::Role role) {
  return role == pb::ROLE_HOST_OP || role == pb::ROLE_DISPATCH || role == pb::ROLE_OPTIMIZER_STEP ||
         role == pb::ROLE_INPUT_WAIT || role == pb::ROLE_INPUT_STAGE ||
         role == pb::ROLE_COLLECTIVE_CALL || role == pb::ROLE_HOST_COLLECTIVE || IsPhase(role);
}

inline bool IsWindow(const pb::Step& step) { return step.source() == pb::STEP_SOURCE_WINDOW; }

// How many steps a line of a log stands for. Any other row stands for one.
inline uint64_t Covered(uint64_t covers) { return std::max<uint64_t>(covers, 1); }

// How many steps the row adds to step-time statistics.
inline uint64_t TimedSteps(const pb::Step& step) {
  if (step.has_logged()) return step.logged().timed() ? Covered(step.logged().covers()) : 0;
  return step.source() == pb::STEP_SOURCE_CAPTURE || IsWindow(step) ? 0 : 1;
}

inline int64_t BusyNs(const pb::WorkFigures& work) {
  return work.compute_ns() + work.exposed_comm_ns() + work.exposed_copy_ns();
}

inline int64_t EndNs(const pb::Step& step) { return step.start_ns() + step.duration_ns(); }

inline int64_t PeriodNs(const pb::Step& step) { return step.gap_ns() + step.duration_ns(); }

// The period, less checkpoints and evaluation. Trends go by this.
inline int64_t TrainingNs(const pb::Step& step) {
  return PeriodNs(step) - step.phases().checkpoint_ns() - step.phases().evaluation_ns();
}

// The loss and the like, from a log or from the process.
inline const auto& ValuesOf(const pb::Step& step) {
  return step.has_logged() ? step.logged().readings() : step.values();
}

// The bits of `throttle_reasons` that slow a busy GPU.
inline constexpr std::array<std::pair<uint64_t, std::string_view>, 5> kThrottleReasons = {
    {{0x4, "power_cap"},
     {0x8, "hardware_slowdown"},
     {0x20, "software_thermal"},
     {0x40, "hardware_thermal"},
     {0x80, "power_brake"}}};

inline constexpr size_t kLongestJobName = 200;

// A job's name is up to that many bytes of UTF-8, without control characters.
absl::Status CheckJobName(std::string_view job);

// XXH3-64 with no seed. Stored formats depend on it.
uint64_t Hash(std::string_view bytes);

// The wall clock, in Unix time.
int64_t NowNs();

}  // namespace steptrace
