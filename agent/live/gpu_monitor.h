// What the driver says of the GPUs that the node's jobs use, through NVML, which is loaded when the
// first is asked about. Without it, nothing is said.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

namespace steptrace {

// What a device does not support is absent.
struct GpuSample {
  std::optional<int64_t> used_bytes;
  std::optional<int64_t> total_bytes;
  std::optional<uint32_t> sm_clock_mhz;
  std::optional<uint64_t> throttle_reasons;
};

// Thread-safe. It has a thread of its own, because NVML can hang along with a GPU.
class GpuMonitor {
 public:
  struct State {
    GpuSample sample;
    // How many samples there have been.
    uint64_t samples = 0;
    // The codes of its XID errors, since it was first asked about.
    std::vector<uint64_t> xids;
  };

  // A GPU is sampled four times a second for as long as it is asked about.
  State Ask(const std::string& uuid);

 private:
  using Clock = std::chrono::steady_clock;
  struct Watched {
    State state;
    Clock::time_point asked;
  };

  void Run(const std::stop_token& stop);

  std::mutex mutex_;
  std::map<std::string, Watched> gpus_;
  std::jthread thread_;
};

}  // namespace steptrace
