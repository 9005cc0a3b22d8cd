#include "agent/live/gpu_monitor.h"

#include <ranges>

#include <spdlog/spdlog.h>

#include "agent/live/nvml_library.h"
#include "trace/pause.h"
#include "trace/status.h"

namespace steptrace {

using namespace std::chrono_literals;

GpuMonitor::State GpuMonitor::Ask(const std::string& uuid) {
  const std::lock_guard lock(mutex_);
  if (!thread_.joinable())
    thread_ = std::jthread([this](const std::stop_token& stop) { Run(stop); });
  Watched& gpu = gpus_[uuid];
  gpu.asked = Clock::now();
  return gpu.state;
}

void GpuMonitor::Run(const std::stop_token& stop) {
  constexpr size_t kMostXids = 1000;
  const absl::StatusOr<std::unique_ptr<Nvml>> nvml = Nvml::Open();
  if (!nvml.ok())
    return spdlog::warn("GPUs' memory, clocks and errors are not recorded: {}",
                        Message(nvml.status()));
  do {
    std::unique_lock lock(mutex_);
    std::erase_if(gpus_, [](const auto& gpu) { return Clock::now() > gpu.second.asked + 30s; });
    const auto uuids = std::ranges::to<std::vector>(std::views::keys(gpus_));
    lock.unlock();
    for (const std::string& uuid : uuids) {
      const GpuSample sample = (*nvml)->Sample(uuid);
      const std::lock_guard writing(mutex_);
      gpus_[uuid].state.sample = sample;
      ++gpus_[uuid].state.samples;
    }
    for (const auto& [uuid, code] : (*nvml)->TakeXids()) {
      const std::lock_guard writing(mutex_);
      if (auto& xids = gpus_[uuid].state.xids; xids.size() < kMostXids) xids.push_back(code);
    }
  } while (Pause(250ms, stop));
}

}  // namespace steptrace
