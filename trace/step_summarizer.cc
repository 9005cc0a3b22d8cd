#include "trace/step_summarizer.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <map>

#include "trace/memory_levels.h"

namespace steptrace {
namespace {

// The figures of one device in each step.
using DeviceSteps = std::vector<pb::DeviceFigures>;

struct DeviceWork {
  std::vector<Interval> compute;
  std::vector<Interval> communication;
  std::vector<Interval> copies;
  std::vector<Interval> copies_to_device;
  std::map<std::string, std::vector<Interval>> streams;
};

std::map<int32_t, DeviceWork> GroupWork(const EventTable& table, const Cut& cut) {
  struct Lists {
    std::vector<Interval>* of_kind = nullptr;
    std::vector<Interval>* of_stream = nullptr;
  };
  std::map<int32_t, DeviceWork> devices;
  std::vector<Lists> lists_of_shape(table.shape_count());
  const auto add = [&](const Row& row) {
    Lists& lists = lists_of_shape[row.shape];
    if (lists.of_kind == nullptr) {
      const pb::Shape& shape = table.shape(row.shape);
      DeviceWork& device = devices[shape.gpu()];
      lists = {&device.copies, &device.streams[shape.stream()]};
      if (shape.role() == pb::ROLE_COMPUTE) lists.of_kind = &device.compute;
      if (shape.role() == pb::ROLE_COMMUNICATION) lists.of_kind = &device.communication;
      if (shape.role() == pb::ROLE_COPY_TO_DEVICE) lists.of_kind = &device.copies_to_device;
    }
    lists.of_kind->push_back(row.interval());
    lists.of_stream->push_back(row.interval());
  };
  for (const Work& work : cut.work) add(*work.row);
  for (const Row& row : cut.neighbours) {
    if (IsWork(table.role(row.shape))) add(row);
  }
  return devices;
}

// Returns when the device computes.
IntervalSet AddWorkFigures(DeviceWork work, const Cut& cut, DeviceSteps& figures) {
  IntervalSet compute(std::move(work.compute));
  const IntervalSet communication(std::move(work.communication));
  const IntervalSet kernels = compute.Union(communication);
  const IntervalSet exposed_comm = communication.Minus(compute);
  const IntervalSet exposed_input = IntervalSet(std::move(work.copies_to_device)).Minus(kernels);
  const IntervalSet exposed_copy =
      IntervalSet(std::move(work.copies)).Minus(kernels).Union(exposed_input);
  for (size_t step = 0; step < cut.steps.size(); ++step) {
    const Interval window = cut.steps[step].window;
    pb::WorkFigures& out = *figures[step].mutable_work();
    out.set_compute_ns(compute.LengthIn(window));
    out.set_exposed_comm_ns(exposed_comm.LengthIn(window));
    out.set_exposed_copy_ns(exposed_copy.LengthIn(window));
    out.set_exposed_input_copy_ns(exposed_input.LengthIn(window));
  }

  // Shorter names first puts numbers in order.
  std::vector<std::string> names;
  names.reserve(work.streams.size());
  for (const auto& stream : work.streams) names.push_back(stream.first);
  std::ranges::stable_sort(names, {}, [](const std::string& name) { return name.size(); });
  for (const std::string& name : names) {
    const IntervalSet busy(std::move(work.streams[name]));
    for (size_t step = 0; step < cut.steps.size(); ++step) {
      const int64_t busy_ns = busy.LengthIn(cut.steps[step].window);
      if (busy_ns == 0) continue;
      pb::StreamFigures& out = *figures[step].mutable_work()->add_streams();
      out.set_stream(name);
      out.set_busy_ns(busy_ns);
    }
  }
  return compute;
}

// The highest of the samples in the marker and the last one before it, or null.
const MemoryLevel* Peak(const std::vector<MemoryLevel>& samples, Interval marker) {
  auto sample = std::ranges::lower_bound(samples, marker.start, {}, &MemoryLevel::time_ns);
  if (sample != samples.begin()) --sample;
  const MemoryLevel* peak = nullptr;
  for (; sample != samples.end() && sample->time_ns < marker.end; ++sample) {
    if (peak == nullptr || sample->bytes > peak->bytes) peak = &*sample;
  }
  return peak;
}

pb::Finding FindingAt(int32_t device, int64_t time_ns, int32_t step, const Cut& cut) {
  pb::Finding finding;
  if (device != kHost) finding.set_gpu(device);
  finding.set_time_ns(time_ns);
  if (step != kNoStep) finding.set_step(cut.steps[step].number);
  return finding;
}

void AddPeaks(const EventTable& table, const Cut& cut, pb::Meaning kind,
              const std::function<DeviceSteps&(int32_t)>& figures_of,
              std::vector<pb::Finding>& findings) {
  for (const auto& [device, samples] : ReadMemoryLevels(table, kind)) {
    const MemoryLevel* highest = nullptr;
    int32_t highest_step = kNoStep;
    for (int32_t step = 0; step < std::ssize(cut.steps); ++step) {
      const MemoryLevel* peak = Peak(samples, cut.steps[step].marker);
      if (peak == nullptr) continue;
      if (kind == pb::MEANING_RESERVED_BYTES) {
        figures_of(device)[step].set_peak_reserved_bytes(peak->bytes);
        continue;
      }
      figures_of(device)[step].set_peak_allocated_bytes(peak->bytes);
      if (highest != nullptr && peak->bytes <= highest->bytes) continue;
      highest = peak;
      highest_step = step;
    }
    if (highest == nullptr) continue;
    *findings.emplace_back(FindingAt(device, highest->time_ns, highest_step, cut)).mutable_peak() =
        AliveAt(table, device, *highest);
  }
}

pb::Finding OutOfMemory(const EventTable& table, const Cut& cut, const Row& row) {
  const int32_t device = DeviceOf(table.shape(row.shape));
  pb::Finding finding =
      FindingAt(device, row.start_ns, cut.StepOfHostTime(row.start_ns).first, cut);
  const std::optional<int64_t> wanted = table.Integer(row, pb::MEANING_CHANGE_BYTES);
  finding.mutable_incident()->set_kind("out_of_memory");
  finding.mutable_incident()->set_message(
      fmt::format("{} ran out of memory{}", DeviceName(device),
                  wanted ? fmt::format(" on a request for {} bytes", *wanted) : ""));
  return finding;
}

// When the host waited for input, and was in each phase.
class HostTimes {
 public:
  HostTimes(const EventTable& table, const Cut& cut, const IntervalSet& compute) {
    const bool on_host = compute.pieces().empty();
    const auto counts = [on_host](pb::Role role) {
      return IsPhase(role) || role == pb::ROLE_OPTIMIZER_STEP || role == pb::ROLE_INPUT_WAIT ||
             role == pb::ROLE_HOST_COLLECTIVE || (on_host && role == pb::ROLE_HOST_OP);
    };
    std::map<pb::Role, std::vector<Interval>> spans;
    const auto add = [&](const Row& row) {
      const pb::Role role = table.role(row.shape);
      if (counts(role)) spans[role].push_back(row.interval());
      phases_traced_ = phases_traced_ || IsPhase(role);
    };
    table.ForEach(counts, add);
    std::ranges::for_each(cut.neighbours, add);
    input_traced_ = spans.contains(pb::ROLE_INPUT_WAIT);
    const auto take = [&](pb::Role role) { return IntervalSet(std::move(spans[role])); };
    checkpoint_ = take(pb::ROLE_CHECKPOINT);
    evaluation_ = take(pb::ROLE_EVALUATION).Minus(checkpoint_);
    // What happens during those two is a part of them.
    const IntervalSet apart = checkpoint_.Union(evaluation_);
    starved_ = take(pb::ROLE_INPUT_WAIT).Minus(compute).Minus(apart);
    forward_ = take(pb::ROLE_FORWARD).Minus(apart);
    backward_ = take(pb::ROLE_BACKWARD).Minus(apart);
    optimizer_ = take(pb::ROLE_OPTIMIZER_STEP).Minus(apart);
    gc_ = take(pb::ROLE_GC).Minus(apart);
    collectives_ = take(pb::ROLE_HOST_COLLECTIVE).Minus(apart).Minus(backward_).Minus(compute);
    if (!on_host) return;
    ops_ = take(pb::ROLE_HOST_OP)
               .Union(forward_)
               .Union(optimizer_)
               .Minus(apart.Union(starved_).Union(backward_).Union(collectives_));
  }

  void Describe(pb::Step& step) const {
    const Interval period = {step.start_ns() - step.gap_ns(), EndNs(step)};
    if (input_traced_) step.set_input_wait_ns(starved_.LengthIn(period));
    step.set_collective_ns(collectives_.LengthIn(period));
    step.set_host_op_ns(ops_.LengthIn(period));
    if (!phases_traced_) return;
    pb::Phases& phases = *step.mutable_phases();
    phases.set_forward_ns(forward_.LengthIn(period));
    phases.set_backward_ns(backward_.LengthIn(period));
    phases.set_optimizer_ns(optimizer_.LengthIn(period));
    phases.set_gc_ns(gc_.LengthIn(period));
    phases.set_checkpoint_ns(checkpoint_.LengthIn(period));
    phases.set_evaluation_ns(evaluation_.LengthIn(period));
  }

 private:
  bool input_traced_ = false;
  bool phases_traced_ = false;
  IntervalSet starved_, forward_, backward_, optimizer_, gc_, checkpoint_, evaluation_,
      collectives_, ops_;
};

}  // namespace

Summaries SummarizeSteps(const EventTable& table, const Cut& cut) {
  Summaries summaries;
  std::map<int32_t, DeviceSteps> devices;
  const auto figures_of = [&](int32_t device) -> DeviceSteps& {
    return devices.try_emplace(device, cut.steps.size()).first->second;
  };
  for (auto& [gpu, work] : GroupWork(table, cut)) {
    summaries.compute =
        summaries.compute.Union(AddWorkFigures(std::move(work), cut, figures_of(gpu)));
  }
  for (const pb::Meaning kind : {pb::MEANING_ALLOCATED_BYTES, pb::MEANING_RESERVED_BYTES}) {
    AddPeaks(table, cut, kind, figures_of, summaries.findings);
  }
  table.ForEach(pb::ROLE_OUT_OF_MEMORY, [&](const Row& row) {
    summaries.findings.push_back(OutOfMemory(table, cut, row));
  });

  const HostTimes host(table, cut, summaries.compute);
  for (size_t at = 0; at < cut.steps.size(); ++at) {
    const StepBounds& bounds = cut.steps[at];
    pb::Step& step = summaries.steps.emplace_back();
    step.set_number(bounds.number);
    step.set_source(cut.source);
    step.set_start_ns(bounds.window.start);
    step.set_duration_ns(bounds.window.Length());
    step.set_host_ns(bounds.marker.Length());
    step.set_lead_ns(bounds.window.start - bounds.marker.start);
    if (at > 0 || cut.previous) {
      step.set_gap_ns(bounds.window.start -
                      (at > 0 ? cut.steps[at - 1] : *cut.previous).window.end);
    }
    host.Describe(step);
    *step.mutable_flaws() = bounds.flaws;
    for (auto& [device, figures] : devices) {
      pb::DeviceFigures& measured = figures[at];
      if (measured.ByteSizeLong() == 0) continue;
      if (device != kHost) measured.set_gpu(device);
      *step.add_devices() = std::move(measured);
    }
  }
  return summaries;
}

}  // namespace steptrace
