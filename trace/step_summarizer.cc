#include "trace/step_summarizer.h"

#include <algorithm>
#include <map>

#include "trace/sorting.h"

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
  for (const Work& work : cut.work) {
    Lists& lists = lists_of_shape[work.row->shape];
    if (lists.of_kind == nullptr) {
      const pb::Shape& shape = table.shape(work.row->shape);
      DeviceWork& device = devices[shape.gpu()];
      lists = {&device.copies, &device.streams[shape.stream()]};
      if (shape.role() == pb::ROLE_COMPUTE) lists.of_kind = &device.compute;
      if (shape.role() == pb::ROLE_COMMUNICATION) lists.of_kind = &device.communication;
      if (shape.role() == pb::ROLE_COPY_TO_DEVICE) lists.of_kind = &device.copies_to_device;
    }
    lists.of_kind->push_back(work.row->interval());
    lists.of_stream->push_back(work.row->interval());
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

struct Sample {
  int64_t time_ns;
  int64_t bytes;
  uint32_t order;
  uint32_t allocator;
};

// Each device's level over time. Where a device has several allocators, their levels add up.
std::map<int32_t, std::vector<Sample>> MemoryLevels(const EventTable& table, pb::Meaning kind) {
  struct Source {
    std::optional<uint32_t> field;
    uint32_t allocator = 0;
    std::vector<Sample>* samples = nullptr;
  };
  std::map<int32_t, std::vector<Sample>> devices;
  std::map<std::pair<int32_t, std::string>, uint32_t> allocators;
  std::vector<Source> sources(table.shape_count());
  for (ShapeId id = 0; id < table.shape_count(); ++id) {
    const pb::Shape& shape = table.shape(id);
    if (shape.role() != pb::ROLE_MEMORY_SAMPLE) continue;
    const auto allocator =
        allocators.try_emplace({DeviceOf(shape), shape.name()}, allocators.size());
    sources[id] = {table.FindField(id, kind), allocator.first->second, &devices[DeviceOf(shape)]};
  }
  table.ForEach(pb::ROLE_MEMORY_SAMPLE, [&](const Row& row) {
    const Source& source = sources[row.shape];
    const auto bytes = source.field ? table.Integer(row, *source.field) : std::nullopt;
    if (bytes && *bytes >= 0 && *bytes < (int64_t{1} << 50)) {
      source.samples->push_back({row.start_ns, *bytes, row.values, source.allocator});
    }
  });
  std::vector<int64_t> levels(allocators.size());
  for (auto& [device, samples] : devices) {
    SortRuns(samples.begin(), samples.end(), [](const Sample& a, const Sample& b) {
      return a.time_ns != b.time_ns ? a.time_ns < b.time_ns : a.order < b.order;
    });
    int64_t total = 0;
    for (Sample& sample : samples) {
      total += sample.bytes - std::exchange(levels[sample.allocator], sample.bytes);
      sample.bytes = total;
    }
  }
  return devices;
}

std::optional<int64_t> Peak(const std::vector<Sample>& samples, Interval marker) {
  auto sample = std::ranges::lower_bound(samples, marker.start, {}, &Sample::time_ns);
  if (sample != samples.begin()) --sample;
  std::optional<int64_t> peak;
  for (; sample != samples.end() && sample->time_ns < marker.end; ++sample) {
    peak = std::max(peak.value_or(0), sample->bytes);
  }
  return peak;
}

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
  for (const auto& [kind, set] :
       {std::pair{pb::MEANING_ALLOCATED_BYTES, &pb::DeviceFigures::set_peak_allocated_bytes},
        {pb::MEANING_RESERVED_BYTES, &pb::DeviceFigures::set_peak_reserved_bytes}}) {
    for (const auto& [device, samples] : MemoryLevels(table, kind)) {
      for (size_t step = 0; step < cut.steps.size(); ++step) {
        if (const auto peak = Peak(samples, cut.steps[step].marker)) {
          (figures_of(device)[step].*set)(*peak);
        }
      }
    }
  }

  std::vector<Interval> waits;
  table.ForEach(pb::ROLE_INPUT_WAIT, [&](const Row& row) { waits.push_back(row.interval()); });
  const bool input_traced = !waits.empty();
  const IntervalSet starved = IntervalSet(std::move(waits)).Minus(summaries.compute);

  for (size_t at = 0; at < cut.steps.size(); ++at) {
    const StepBounds& bounds = cut.steps[at];
    pb::Step& step = summaries.steps.emplace_back();
    step.set_number(bounds.number);
    step.set_source(cut.source);
    step.set_start_ns(bounds.window.start);
    step.set_duration_ns(bounds.window.Length());
    step.set_host_ns(bounds.marker.Length());
    if (at > 0) step.set_gap_ns(bounds.window.start - cut.steps[at - 1].window.end);
    if (input_traced) {
      step.set_input_wait_ns(starved.LengthIn({step.start_ns() - step.gap_ns(), EndNs(step)}));
    }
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
