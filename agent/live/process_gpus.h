// The GPUs of one process, and what the driver says of those that it uses.
#pragma once

#include <map>
#include <string>

#include "agent/live/gpu_monitor.h"
#include "agent/live/live_capture.h"

namespace steptrace {

class ProcessGpus {
 public:
  // `identity` is the probe's tags, among which steptrace_gpu has put "gpu.0" and so on.
  void Describe(const std::map<std::string, std::string>& identity, pb::CaptureDetails& details);

  // A process sees many GPUs, and uses those that its events name.
  void Note(const ring::Event& event) {
    if (event.gpu != last_noted_ && event.gpu != ring::kHost && gpus_.size() < ring::kTags)
      gpus_[last_noted_ = event.gpu].used = true;
  }

  bool sampled() const {
    return std::ranges::any_of(gpus_, [](const auto& gpu) { return gpu.second.samples > 0; });
  }

  // Adds their new samples and errors to the capture.
  void Report(GpuMonitor& monitor, int64_t now_ns, uint64_t position, std::optional<int64_t> step,
              LiveCapture& capture);

 private:
  struct Gpu {
    std::string uuid;
    bool used = false;
    uint64_t samples = 0;
    // Absent until the monitor has been asked: earlier errors were not this process's.
    std::optional<size_t> xids;
  };

  std::map<uint16_t, Gpu> gpus_;
  uint16_t last_noted_ = ring::kHost;
};

}  // namespace steptrace
