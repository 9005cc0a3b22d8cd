#include <algorithm>
#include <tuple>

#include "query/answers.h"
#include "trace/status.h"
#include "trace/step_details.h"

namespace steptrace {
namespace {

struct Total {
  uint64_t calls = 0;
  uint64_t ns = 0;
};

// Adds up by shape, and looks names up only once, at the end.
using Totals = absl::flat_hash_map<std::pair<uint64_t, uint32_t>, Total>;

absl::Status AddRun(const JobView& view, const Roster::Entry& capture, const pb::StepRun& run,
                    Totals& totals) {
  ASSIGN_OR_RETURN(const pb::StepDetails details, OpenDetails(run));
  std::vector<Total> of_name(details.name_shapes_size());
  const auto add = [&](uint32_t name, uint64_t calls, int64_t ns) {
    of_name[name].calls += calls;
    of_name[name].ns += ns;
  };
  if (!view.limits_steps() && !view.limits_time()) ForEachTotal(details.outside_steps(), add);
  for (int position = 0; position < run.steps_size(); ++position) {
    if (view.Passes(capture, run.steps(position)))
      ForEachTotal(details.steps(position).totals(), add);
  }
  for (int name = 0; name < details.name_shapes_size(); ++name) {
    if (of_name[name].calls == 0) continue;
    Total& total = totals[{run.chunks(static_cast<int>(details.name_chunks(name))),
                           details.name_shapes(name)}];
    total.calls += of_name[name].calls;
    total.ns += of_name[name].ns;
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<pb::KernelsResponse> AnswerKernels(const Snapshot& store,
                                                  const pb::KernelsRequest& request) {
  ASSIGN_OR_RETURN(const JobView view, JobView::Open(store, request.job(), request.filter()));
  pb::KernelsResponse response;
  Totals totals;
  RETURN_IF_ERROR(view.ForEachRun([&](const Roster::Entry& capture, const pb::StepRun& run) {
    if (capture.state.capture().simulated()) response.set_simulated(true);
    return AddRun(view, capture, run, totals);
  }));

  // In the order of their chunks, so that only one chunk need be open at a time.
  std::vector<std::pair<Totals::key_type, Total>> by_chunk(totals.begin(), totals.end());
  std::ranges::sort(by_chunk, {}, [](const auto& entry) { return entry.first; });
  Dictionary dictionary = view.MakeDictionary();
  uint64_t open_chunk = 0;
  absl::flat_hash_map<std::string, pb::KernelRow*> rows;
  for (const auto& [ref, total] : by_chunk) {
    if (std::exchange(open_chunk, ref.first) != ref.first) dictionary = view.MakeDictionary();
    ASSIGN_OR_RETURN(const pb::Shape* shape, dictionary.Find({ref.first, ref.second}));
    const bool wanted = request.copies() ? IsWork(shape->role()) : IsKernel(shape->role());
    if (!wanted || !view.PassesDevice(DeviceOf(*shape))) continue;
    pb::KernelRow*& row = rows[shape->name()];
    if (row == nullptr) {
      row = response.add_kernels();
      row->set_name(shape->name());
      row->set_role(shape->role());
    }
    row->set_calls(row->calls() + total.calls);
    row->set_total_ns(row->total_ns() + total.ns);
  }
  auto& kernels = *response.mutable_kernels();
  std::sort(kernels.pointer_begin(), kernels.pointer_end(), [](const auto* a, const auto* b) {
    return a->total_ns() != b->total_ns() ? a->total_ns() > b->total_ns() : a->name() < b->name();
  });
  return response;
}

}  // namespace steptrace
