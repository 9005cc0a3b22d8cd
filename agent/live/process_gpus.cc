#include "agent/live/process_gpus.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include "trace/text.h"

namespace steptrace {

void ProcessGpus::Describe(const std::map<std::string, std::string>& identity,
                           pb::CaptureDetails& details) {
  static const RE2 key(R"(gpu\.(\d{1,4}))");
  static const RE2 value(R"(([\w-]{0,90}) (-?\d{1,18}) (.{0,200}))");
  for (const auto& [name, text] : identity) {
    uint16_t index = 0;
    int64_t bytes = 0;
    pb::CaptureDetails::Gpu gpu;
    if (!RE2::FullMatch(name, key, &index) ||
        !RE2::FullMatch(Printable(text), value, gpu.mutable_uuid(), &bytes, gpu.mutable_name()))
      continue;
    gpu.set_index(index);
    if (bytes > 0) gpu.set_memory_bytes(bytes);
    gpus_[index].uuid = gpu.uuid();
    details.add_gpus()->Swap(&gpu);
  }
}

void ProcessGpus::Report(GpuMonitor& monitor, int64_t now_ns, uint64_t position,
                         std::optional<int64_t> step, LiveCapture& capture) {
  for (auto& [index, gpu] : gpus_) {
    if (!gpu.used || gpu.uuid.empty()) continue;
    const GpuMonitor::State state = monitor.Ask(gpu.uuid);
    for (size_t at = gpu.xids.value_or(state.xids.size()); at < state.xids.size(); ++at) {
      capture
          .AddIncident("xid", fmt::format("XID {} on {}", state.xids[at], gpu.uuid), now_ns, step)
          .set_gpu(index);
    }
    gpu.xids = state.xids.size();
    const GpuSample& sample = state.sample;
    if (std::exchange(gpu.samples, state.samples) == state.samples ||
        !(sample.used_bytes || sample.sm_clock_mhz || sample.throttle_reasons))
      continue;
    capture.Add({.type = ring::Type::kGpuSample,
                 .gpu = index,
                 .extra = static_cast<uint32_t>(sample.total_bytes.value_or(0) >> 20),
                 .start_ns = now_ns,
                 .end_ns = now_ns,
                 .a = sample.used_bytes.value_or(ring::kNone),
                 .b = sample.sm_clock_mhz ? int64_t{*sample.sm_clock_mhz} : ring::kNone,
                 .c = static_cast<int64_t>(sample.throttle_reasons.value_or(ring::kNone))},
                position, PlausibleLiveTimes());
  }
}

}  // namespace steptrace
