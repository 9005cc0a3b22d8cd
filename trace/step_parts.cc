#include "trace/step_parts.h"

namespace steptrace {

std::optional<Parts> PartsOf(const pb::Step& step) {
  if (step.has_logged() || TimedSteps(step) == 0) return std::nullopt;
  std::array<int64_t, kParts> ns = {};
  int gpus = 0;
  bool has_gpu = false;
  for (const pb::DeviceFigures& device : step.devices()) {
    has_gpu = has_gpu || device.has_gpu();
    gpus += device.has_work();
    ns[kWait] += device.work().exposed_comm_ns();
    ns[kCompute] += device.work().compute_ns();
    ns[kCopy] += device.work().exposed_copy_ns();
  }
  if (gpus > 0) {
    for (int64_t& part : ns) part /= gpus;
    ns[kWait] += step.collective_ns();
  } else if (has_gpu) {
    return std::nullopt;
  } else {
    // DDP waits for its collectives at the end of the backward pass.
    ns[kWait] = step.collective_ns() + step.phases().backward_ns();
    // A collection interrupts one of these.
    ns[kCompute] = std::max<int64_t>(step.host_op_ns() - step.phases().gc_ns(), 0);
  }
  ns[kInput] = step.input_wait_ns();
  ns[kGc] = step.phases().gc_ns();
  ns[kHostPart] = TrainingNs(step);
  // Where two overlap, the first counts.
  Parts parts = {};
  int64_t left_ns = std::max<int64_t>(TrainingNs(step), 0);
  for (const Part part : {kCompute, kWait, kCopy, kInput, kGc, kHostPart}) {
    const int64_t taken_ns = std::clamp<int64_t>(ns[part], 0, left_ns);
    parts[part] = static_cast<double>(taken_ns);
    left_ns -= taken_ns;
  }
  return parts;
}

}  // namespace steptrace
