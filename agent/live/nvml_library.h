// NVIDIA's management library. Devices go by UUID, since its numbering is not CUDA's.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "agent/live/gpu_monitor.h"

namespace steptrace {

// For one thread.
class Nvml {
 public:
  static absl::StatusOr<std::unique_ptr<Nvml>> Open();
  virtual ~Nvml() = default;

  virtual GpuSample Sample(const std::string& uuid) = 0;
  // The errors of the devices that have been sampled, since the last call.
  virtual std::vector<std::pair<std::string, uint64_t>> TakeXids() = 0;
};

}  // namespace steptrace
