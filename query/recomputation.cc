#include "query/recomputation.h"

#include "google/protobuf/util/message_differencer.h"
#include "trace/name_totals.h"
#include "trace/status.h"
#include "trace/step_summarizer.h"

namespace steptrace {
namespace {

using google::protobuf::util::MessageDifferencer;

Interval PeriodOf(const pb::Step& step) { return {step.start_ns() - step.gap_ns(), EndNs(step)}; }

void Add(const pb::Shape& shape, uint64_t calls, uint64_t total_ns, NameSums& sums) {
  auto& sum = sums[{shape.category(), shape.name(), shape.role()}];
  sum.first += calls;
  sum.second += total_ns;
}

const pb::WorkFigures& WorkOf(const pb::Step& step, int32_t device) {
  for (const pb::DeviceFigures& figures : step.devices()) {
    if (DeviceOf(figures) == device) return figures.work();
  }
  return pb::WorkFigures::default_instance();
}

// A live step is closed once its own work has come, and the next one's may yet reach into it.
bool Agrees(const pb::Step& stored, const pb::Step& found, bool live) {
  for (const pb::DeviceFigures& device : stored.devices()) {
    const pb::WorkFigures& work = WorkOf(found, DeviceOf(device));
    if (live
            ? BusyNs(device.work()) > BusyNs(work) || device.work().compute_ns() > work.compute_ns()
            : !MessageDifferencer::Equals(device.work(), work))
      return false;
  }
  return live || (MessageDifferencer::Equals(stored.phases(), found.phases()) &&
                  stored.input_wait_ns() == found.input_wait_ns());
}

}  // namespace

bool BearsOnFigures(pb::Role role) { return IsWork(role) || IsHostOp(role) || IsRuntimeCall(role); }

void AddEvents(const BlockEvents& block, NameSums& sums) {
  std::vector<std::pair<uint64_t, uint64_t>> of_shape(block.shapes.size());
  for (const BlockEvents::Event& event : block.events) {
    ++of_shape[event.shape].first;
    of_shape[event.shape].second += event.duration_ns;
  }
  for (size_t at = 0; at < of_shape.size(); ++at) {
    const pb::Shape& shape = *block.shapes[at].shape;
    if (BearsOnFigures(shape.role())) Add(shape, of_shape[at].first, of_shape[at].second, sums);
  }
}

absl::Status AddTotals(const pb::StepRun& run, const pb::StepDetails& details,
                       Dictionary& dictionary, NameSums& sums) {
  std::vector<NameTotal> of_name(details.name_shapes_size());
  const auto add = [&](const pb::StepDetails::OfStep& step) {
    for (const pb::NameTotals* totals : {&step.totals(), &step.host_totals()})
      ForEachTotal(*totals, [&](const NameTotal& total) { of_name[total.name].Add(total); });
  };
  add(details.outside_steps());
  std::for_each(details.steps().begin(), details.steps().end(), add);
  for (int name = 0; name < details.name_shapes_size(); ++name) {
    ASSIGN_OR_RETURN(const pb::Shape* const shape,
                     dictionary.Find({run.chunks(static_cast<int>(details.name_chunks(name))),
                                      details.name_shapes(name)}));
    Add(*shape, of_name[name].calls, of_name[name].total_ns, sums);
  }
  return absl::OkStatus();
}

absl::StatusOr<uint64_t> RecomputeSteps(const Snapshot& store, const std::string& job,
                                        const pb::CaptureState& capture,
                                        const std::set<int32_t>& devices,
                                        std::span<const pb::Step> steps, Dictionary& dictionary,
                                        std::vector<int64_t>& wrong) {
  Interval extent;
  Cut cut;
  for (const pb::Step& step : steps) {
    extent.Extend(PeriodOf(step));
    const Interval window = {step.start_ns(), EndNs(step)};
    cut.steps.push_back({step.number(), window, window});
  }
  if (steps.empty()) return 0;
  cut.previous = {.window = {extent.start, PeriodOf(steps[0]).start}};

  // The events go in as neighbours, which need no lanes and no arguments.
  EventTable table;
  absl::flat_hash_map<const pb::Shape*, ShapeId> ids;
  std::vector<Interval> expired;
  for (const int32_t device : devices) {
    RETURN_IF_ERROR(store.ForEachBlock(job, capture, device, extent, [&](const pb::Block& block) {
      if (block.data().empty()) {
        expired.push_back({block.start_ns(), block.end_ns() + 1});
        return absl::OkStatus();
      }
      ASSIGN_OR_RETURN(const BlockEvents events, DecodeBlock(block, dictionary));
      for (const BlockEvents::Event& event : events.events) {
        const pb::Shape* const shape = events.shapes[event.shape].shape;
        if (!BearsOnFigures(shape->role()) || event.start_ns > extent.end ||
            event.start_ns + event.duration_ns < extent.start)
          continue;
        const auto [id, is_new] = ids.try_emplace(shape);
        if (is_new) id->second = table.AddShape(*shape);
        cut.neighbours.push_back({event.start_ns, event.duration_ns, id->second});
      }
      return absl::OkStatus();
    }));
  }
  const IntervalSet missing(std::move(expired));
  const Summaries found = SummarizeSteps(table, cut);
  uint64_t compared = 0;
  for (size_t at = 0; at < steps.size(); ++at) {
    if (missing.LengthIn(PeriodOf(steps[at])) > 0) continue;
    ++compared;
    if (!Agrees(steps[at], found.steps[at], capture.capture().live()))
      wrong.push_back(steps[at].number());
  }
  return compared;
}

}  // namespace steptrace
