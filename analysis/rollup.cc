#include "analysis/rollup.h"

#include <algorithm>
#include <tuple>

#include "absl/container/flat_hash_set.h"
#include "trace/flaws.h"
#include "trace/step_parts.h"

namespace steptrace {
namespace {

void RaisePeak(int64_t bytes, pb::StepSums& sums) {
  sums.set_peak_allocated_bytes(std::max(sums.peak_allocated_bytes(), bytes));
}

void Add(const pb::StepSums& part, pb::StepSums& sums) {
  sums.set_steps(sums.steps() + part.steps());
  sums.set_duration_ns(sums.duration_ns() + part.duration_ns());
  sums.set_gpu_ns(sums.gpu_ns() + part.gpu_ns());
  sums.set_busy_ns(sums.busy_ns() + part.busy_ns());
  sums.set_compute_ns(sums.compute_ns() + part.compute_ns());
  if (part.has_peak_allocated_bytes()) RaisePeak(part.peak_allocated_bytes(), sums);
}

void Widen(uint64_t rows, Interval starts, int64_t longest_ns, pb::Rollup& rollup) {
  if (rows == 0) return;
  if (rollup.rows() > 0) starts.Extend({rollup.first_start_ns(), rollup.last_start_ns()});
  rollup.set_rows(rollup.rows() + rows);
  rollup.set_first_start_ns(starts.start);
  rollup.set_last_start_ns(starts.end);
  rollup.set_longest_ns(std::max(rollup.longest_ns(), longest_ns));
}

}  // namespace

pb::JobStep::Row MakeRow(uint64_t capture_id, const pb::StepRun& run, int position) {
  const pb::Step& step = run.steps(position);
  pb::JobStep::Row row;
  row.set_capture_id(capture_id);
  row.set_run_index(run.index());
  row.set_run_start_ns(run.start_ns());
  row.set_position(position);
  row.set_offset_ns(step.start_ns() - run.start_ns());
  row.set_duration_ns(step.duration_ns());
  row.set_partial(IsPartial(step));
  row.set_window(IsWindow(step));
  if (const std::optional<Parts> parts = PartsOf(step))
    row.mutable_parts_ns()->Add(parts->begin(), parts->end());
  pb::StepSums& sums = *row.mutable_sums();
  const auto duration = static_cast<double>(step.duration_ns());
  sums.set_steps(TimedSteps(step));
  sums.set_duration_ns(duration * static_cast<double>(sums.steps()));
  if (step.has_logged()) row.set_covers(Covered(step.logged().covers()));
  for (const pb::DeviceFigures& device : step.devices()) {
    if (device.has_work()) {
      sums.set_gpu_ns(sums.gpu_ns() + duration);
      sums.set_busy_ns(sums.busy_ns() + static_cast<double>(BusyNs(device.work())));
      sums.set_compute_ns(sums.compute_ns() + static_cast<double>(device.work().compute_ns()));
    }
    if (device.has_gpu() && device.has_peak_allocated_bytes()) {
      RaisePeak(device.peak_allocated_bytes(), sums);
    }
  }
  return row;
}

void DropOldRevisions(pb::JobStep& step) {
  auto& rows = *step.mutable_rows();
  absl::flat_hash_set<std::tuple<uint64_t, uint32_t, uint32_t>> seen(rows.size());
  int first_kept = rows.size();
  for (int at = rows.size() - 1; at >= 0; --at) {
    if (seen.emplace(rows[at].capture_id(), rows[at].run_index(), rows[at].position()).second) {
      rows.SwapElements(at, --first_kept);
    }
  }
  rows.DeleteSubrange(0, first_kept);
}

void Fold(const pb::JobStep::Row& row, pb::Rollup& rollup) {
  const int64_t start = WindowOf(row).start;
  Widen(1, {start, start}, row.duration_ns(), rollup);
  Add(row.sums(), *(row.has_covers() ? rollup.mutable_logged()
                    : row.window()   ? rollup.mutable_windows()
                    : row.partial()  ? rollup.mutable_partial()
                                     : rollup.mutable_whole()));
}

void Fold(const pb::Rollup& part, pb::Rollup& rollup) {
  Widen(part.rows(), {part.first_start_ns(), part.last_start_ns()}, part.longest_ns(), rollup);
  if (part.has_whole()) Add(part.whole(), *rollup.mutable_whole());
  if (part.has_logged()) Add(part.logged(), *rollup.mutable_logged());
  if (part.has_windows()) Add(part.windows(), *rollup.mutable_windows());
  if (part.has_partial()) Add(part.partial(), *rollup.mutable_partial());
}

}  // namespace steptrace
