#include "trace/step_checks.h"

#include <algorithm>

#include "trace/bounded_parse.h"
#include "trace/compression.h"
#include "trace/name_totals.h"
#include "trace/status.h"

namespace steptrace {
namespace {

// A year. It keeps sums over many steps far from overflowing.
constexpr int64_t kLongest = kSecond * 3600 * 24 * 365;

bool InRange(int64_t value, int64_t low, int64_t high) { return low <= value && value <= high; }

bool CanBeTrue(const pb::Step& step) {
  const int64_t duration = step.duration_ns();
  bool ok = InRange(step.start_ns(), -kTimeLimit, kTimeLimit) && InRange(duration, 0, kLongest) &&
            InRange(step.number(), -kTimeLimit, kTimeLimit) &&
            InRange(step.host_ns(), 0, kLongest) && InRange(step.gap_ns(), 0, kLongest) &&
            InRange(step.lead_ns(), 0, kLongest) && step.logged().covers() < (uint64_t{1} << 40) &&
            InRange(step.input_wait_ns(), 0, PeriodNs(step));
  const pb::Phases& phases = step.phases();
  for (const int64_t ns :
       {phases.forward_ns(), phases.backward_ns(), phases.optimizer_ns(), phases.gc_ns(),
        phases.checkpoint_ns(), phases.evaluation_ns(), step.collective_ns(), step.host_op_ns()}) {
    ok = ok && InRange(ns, 0, PeriodNs(step));
  }
  for (const pb::DeviceFigures& device : step.devices()) {
    const pb::WorkFigures& work = device.work();
    ok = ok && device.gpu() >= 0 && device.peak_used_bytes() >= 0 &&
         device.peak_allocated_bytes() >= 0 && device.peak_reserved_bytes() >= 0 &&
         InRange(work.compute_ns(), 0, duration) && InRange(work.exposed_comm_ns(), 0, duration) &&
         InRange(work.exposed_copy_ns(), 0, duration) && BusyNs(work) <= duration;
    for (const pb::StreamFigures& stream : work.streams()) {
      ok = ok && InRange(stream.busy_ns(), 0, duration);
    }
  }
  return ok;
}

absl::Status CheckSubtotal(const pb::Subtotal& subtotal, const pb::StepRun& last) {
  const pb::StepRun& sums = subtotal.sums();
  if (sums.has_subtotal() || sums.steps_size() != 2 || sums.index() != last.index() ||
      subtotal.first_run() > last.index() || subtotal.last_start_ns() != last.start_ns())
    return absl::DataLossError("a subtotal does not match its run of steps");
  return CheckStepRun(sums);
}

}  // namespace

absl::Status CheckStepRun(const pb::StepRun& run) {
  if (Hash(run.details()) != run.checksum()) {
    return absl::DataLossError("a run of steps does not match its checksum");
  }
  if (!InRange(run.start_ns(), -kTimeLimit, kTimeLimit)) {
    return absl::DataLossError("a run of steps has no usable start");
  }
  for (const pb::Step& step : run.steps()) {
    if (!CanBeTrue(step) || step.start_ns() < run.start_ns() || EndNs(step) > kTimeLimit) {
      return Error(Code::kDataLoss, "the figures of step {} cannot be true", step.number());
    }
  }
  return run.has_subtotal() ? CheckSubtotal(run.subtotal(), run) : absl::OkStatus();
}

absl::StatusOr<pb::StepDetails> OpenDetails(const pb::StepRun& run) {
  ASSIGN_OR_RETURN(const std::string bytes, Decompress(run.details()));
  pb::StepDetails details;
  // A run from a log has none.
  for (int step = 0; bytes.empty() && step < run.steps_size(); ++step) details.add_steps();
  if (bytes.empty()) return details;
  bool ok = ParseBounded(bytes, 4 * kMostParts, details) &&
            details.steps_size() == run.steps_size() &&
            details.name_chunks_size() == details.name_shapes_size();
  for (const uint32_t chunk : details.name_chunks()) {
    ok = ok && chunk < static_cast<uint32_t>(run.chunks_size());
  }
  const int names = details.name_shapes_size();
  const auto has_sound_times = [](const pb::Collective& call) {
    return InRange(call.start_delta_ns(), -kLongest, kLongest) &&
           InRange(call.duration_ns(), 0, kLongest) &&
           InRange(call.hidden_ns(), 0, call.duration_ns());
  };
  const auto is_sound = [&](const pb::StepDetails::OfStep& step) {
    return std::all_of(step.collectives().begin(), step.collectives().end(), has_sound_times) &&
           IsSound(step.totals(), names) && IsSound(step.host_totals(), names) &&
           IsSound(step.unlaunched_totals(), names);
  };
  ok = ok && is_sound(details.outside_steps()) &&
       std::all_of(details.steps().begin(), details.steps().end(), is_sound) &&
       details.launch_names_size() == details.launches_size();
  for (const uint32_t name : details.launch_names()) ok = ok && name < static_cast<uint32_t>(names);
  if (!ok) return absl::DataLossError("the details of a run of steps are malformed");
  return details;
}

}  // namespace steptrace
