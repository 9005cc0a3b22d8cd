#include "analysis/verdict.h"

#include <fmt/core.h>

#include <cmath>
#include <map>
#include <vector>

#include "analysis/wording.h"

namespace steptrace {
namespace {

void NoteFailures(const pb::OverviewResponse& overview, Remarks& remarks) {
  const auto has = [&](std::string_view kind) {
    return std::any_of(overview.incidents().begin(), overview.incidents().end(),
                       [&](const pb::IncidentRow& row) { return row.incident().kind() == kind; });
  };
  for (const pb::IncidentRow& row : overview.incidents()) {
    if (row.incident().kind() == "stall")
      remarks = {{"It stalled. " + row.incident().message(),
                  "While it runs, `steptrace top` shows where each rank is."}};
  }
  if (has("out_of_memory")) {
    remarks.push_back({"It ran out of memory.",
                       "Lower the batch size or checkpoint activations, and check that no other "
                       "process is on the GPU."});
  }
  if (has("xid"))
    remarks.push_back(
        {"A GPU reported an XID error.", "`steptrace incidents` gives the GPU and the code."});
  if (has("collective_timeout")) {
    remarks.push_back({"A collective timed out.",
                       "Look for a rank that did not report the timeout: it hung or died, and the "
                       "others were waiting for it."});
  }
  if (remarks.empty() && has("exit"))
    remarks.push_back(
        {"A process of it failed.", "`steptrace incidents` says which was first, and how."});
  if (remarks.empty() && has("error"))
    remarks.push_back({"It reported errors.", "Read them with `steptrace incidents`."});
  for (const pb::OverviewResponse::Progress& progress : overview.progress()) {
    if (progress.name() == "loss" && !std::isfinite(progress.last())) {
      remarks.push_back(
          {"Its loss is no longer a number.",
           "Find where that began with `steptrace steps`, and lower the learning rate."});
    }
  }
}

void NoteGrowth(const pb::OverviewResponse& overview, Remarks& remarks) {
  const auto& devices = overview.memory();
  const auto fastest = std::max_element(
      devices.begin(), devices.end(), [](const pb::DeviceMemory& a, const pb::DeviceMemory& b) {
        return a.growth_bytes_per_step() < b.growth_bytes_per_step();
      });
  if (fastest == devices.end() || !fastest->has_growth_bytes_per_step()) return;
  remarks.push_back({GrowthInWords(*fastest),
                     "Look for tensors that are kept from step to step, such as a loss that is "
                     "added up with its graph."});
}

void NoteResources(const pb::OverviewResponse& overview, Remarks& remarks) {
  if (const int idle = overview.idle_devices_size(); idle > 0) {
    const std::string& model = overview.idle_devices(0).model();
    remarks.push_back(
        {fmt::format("{} of its {} accelerators{} got no work.", idle, overview.accelerators(),
                     model.empty() ? "" : " (" + model + ")"),
         "Spread the batch over them with data parallelism, or ask for fewer. See `steptrace "
         "placement`."});
  }
  for (const pb::DeviceMemory& device : overview.memory()) {
    const int64_t peak = std::max(
        {device.peak_allocated_bytes(), device.peak_reserved_bytes(), device.peak_used_bytes()});
    const double share = static_cast<double>(peak) / static_cast<double>(device.capacity_bytes());
    if (device.capacity_bytes() <= 0 || share < 0.9) continue;
    remarks.push_back({fmt::format("Memory on {} reaches {} of its capacity.", device.device(),
                                   WholePercent(share)),
                       "Leave more room, or a longer batch may not fit. See `steptrace memory`."});
    break;
  }
}

void NoteSpeed(const pb::OverviewResponse& overview, Remarks& remarks) {
  std::multimap<double, Remark, std::greater<>> by_share;
  const bool highly = overview.input().verdict() == "highly_input_bound";
  if (highly || overview.input().verdict() == "moderately_input_bound") {
    by_share.emplace(
        overview.input().share(),
        Remark{
            fmt::format("It is {} input-bound: {} of its time goes to getting data.",
                        highly ? "highly" : "moderately", WholePercent(overview.input().share())),
            "Use more loader workers, prefetching and pinned memory. See `steptrace input`."});
  }
  const pb::OverviewResponse::Breakdown& shares = overview.breakdown();
  if (shares.exposed_comm() >= 0.15) {
    by_share.emplace(
        shares.exposed_comm(),
        Remark{fmt::format("Communication that no compute hides takes {} of its time.",
                           WholePercent(shares.exposed_comm())),
               overview.ranks() > 1 ? "With `steptrace stragglers`, see whether a rank joins late. "
                                      "If none does, overlap more or send less."
                                    : "Record the other ranks too, to see whether one joins late. "
                                      "If none does, overlap more or send less."});
  }
  if (shares.other_idle() >= 0.3) {
    by_share.emplace(
        shares.other_idle(),
        Remark{
            fmt::format("Its accelerators are idle for {} of the time, waiting for the host.",
                        WholePercent(shares.other_idle())),
            "Find the host's time with `steptrace ops`. Larger batches, compilation or CUDA graphs "
            "launch less often."});
  }
  for (const auto& entry : by_share) remarks.push_back(entry.second);
}

Remark WhenNothingStandsOut(const pb::OverviewResponse& overview) {
  if (overview.partial()) {
    return {"All its traced steps are partial, so nothing can be said of its speed.",
            "`steptrace steps` gives the reason. Record the trace again."};
  }
  if (overview.has_breakdown() && overview.has_step_time()) {
    return {fmt::format("Nothing stands out: compute fills {} of its time.",
                        WholePercent(overview.breakdown().compute())),
            "To go faster, start from the top of `steptrace kernels`."};
  }

  if (overview.has_step_time() && overview.step_time().source() != pb::STEP_SOURCE_LOG) {
    return {"Nothing stands out. No accelerator work was recorded.",
            "To go faster, start from the top of `steptrace ops`."};
  }
  return {"Nothing stands out in its log.",
          "Import a profiler trace of the job to see where its time goes."};
}

}  // namespace

void Judge(const Remarks& findings, pb::OverviewResponse& overview) {
  Remarks remarks;
  NoteFailures(overview, remarks);
  remarks.append_range(findings);
  NoteGrowth(overview, remarks);
  // Partial steps, or a trace with all its start-up in it, would give false alarms.
  if (!overview.partial() && overview.has_step_time()) NoteSpeed(overview, remarks);
  if (!overview.partial() && overview.has_capture_ns()) {
    remarks.push_back({"No steps were found, so the figures are of the whole trace.",
                       "Mark steps with `steptrace.step`, the profiler's `schedule=` or "
                       "StepTraceAnnotation. `steptrace ops` "
                       "shows where the time went."});
  }
  NoteResources(overview, remarks);
  if (remarks.empty()) remarks.push_back(WhenNothingStandsOut(overview));
  overview.set_advice(remarks.front().advice);
  for (const Remark& remark : remarks)
    overview.mutable_verdict()->append(overview.verdict().empty() ? "" : " ").append(remark.what);
}

std::string GrowthInWords(const pb::DeviceMemory& device) {
  return fmt::format("Memory on {}{} grows by {} a step{}.", device.device(),
                     device.has_rank() ? fmt::format(" of rank {}", device.rank()) : "",
                     HumanBytes(std::llround(device.growth_bytes_per_step())),
                     device.has_steps_until_full()
                         ? fmt::format(", and will be full in about {}",
                                       Counted(device.steps_until_full(), "step"))
                         : "");
}

}  // namespace steptrace
