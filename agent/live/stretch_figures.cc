#include "agent/live/stretch_figures.h"

#include <algorithm>
#include <bit>
#include <map>

#include "trace/text.h"

namespace steptrace {
namespace {

// Of values, and of counts. Any more are kept only as events.
constexpr int kMostReadings = 32;
constexpr int64_t kLongestLaunchNs = 100 * kMillisecond;
// A sample stands for the time after it, but not for ever.
constexpr int64_t kSampleReachNs = 5 * kSecond;

pb::DeviceFigures& FiguresOf(int32_t gpu, pb::Step& step) {
  auto& devices = *step.mutable_devices();
  auto place =
      std::find_if(devices.begin(), devices.end(),
                   [gpu](const pb::DeviceFigures& device) { return DeviceOf(device) >= gpu; }) -
      devices.begin();
  if (place == devices.size() || devices[static_cast<int>(place)].gpu() != gpu) {
    devices.Add()->set_gpu(gpu);
    std::rotate(devices.pointer_begin() + place, devices.pointer_end() - 1, devices.pointer_end());
  }
  return devices[static_cast<int>(place)];
}

void AddSample(const ring::Event& sample, pb::DeviceFigures& device) {
  if (sample.a >= 0) device.set_peak_used_bytes(std::max(device.peak_used_bytes(), sample.a));
  if (sample.extra > 0) device.set_capacity_bytes(int64_t{sample.extra} << 20);
  if (sample.b >= 0 && (!device.has_sm_clock_mhz() || sample.b < device.sm_clock_mhz()))
    device.set_sm_clock_mhz(static_cast<uint32_t>(sample.b));
  if (sample.c >= 0) device.set_throttle_reasons(device.throttle_reasons() | sample.c);
}

}  // namespace

void JoinCollectives(std::vector<HeldEvent>& events) {
  std::vector<const ring::Event*> outer_calls;
  for (const HeldEvent& held : events) {
    const ring::Event& event = held.event;
    if (event.type == ring::Type::kSpan &&
        ring::KindOf(event.name) == ring::Kind::kCollectiveCall &&
        (event.flags & ring::kAfterLaunch) == 0)
      outer_calls.push_back(&event);
  }
  std::ranges::sort(outer_calls, {}, &ring::Event::start_ns);
  // NCCL sees an all-to-all as sends and receives, so there the program's own call says more.
  const auto is_a_part = [&](const ring::Event& call) {
    const auto after =
        std::ranges::upper_bound(outer_calls, call.start_ns, {}, &ring::Event::start_ns);
    return call.a == ring::kNone && after != outer_calls.begin() &&
           after[-1]->track == call.track && after[-1]->end_ns >= call.end_ns;
  };
  std::vector<ring::Event*> calls;
  for (HeldEvent& held : events) {
    if (held.event.type == ring::Type::kSpan && (held.event.flags & ring::kAfterLaunch) != 0 &&
        !is_a_part(held.event))
      calls.push_back(&held.event);
  }
  if (calls.empty()) return;
  using Place = std::pair<uint32_t, int64_t>;
  const auto place_of = [](const ring::Event* event) {
    return Place(event->track, event->start_ns);
  };
  std::ranges::stable_sort(calls, {}, place_of);
  // For each call, the start of the last launch between it and the call before.
  std::vector<int64_t> launches(calls.size());
  for (const HeldEvent& held : events) {
    if (held.event.type != ring::Type::kCall ||
        ring::KindOf(held.event.name) != ring::Kind::kLaunch)
      continue;
    const size_t at =
        std::ranges::upper_bound(calls, place_of(&held.event), {}, place_of) - calls.begin();
    if (at < calls.size() && calls[at]->track == held.event.track)
      launches[at] = std::max(launches[at], held.event.start_ns);
  }
  ring::Event* first = nullptr;
  for (size_t at = 0; at < calls.size(); ++at) {
    ring::Event& call = *calls[at];
    if (launches[at] > call.end_ns - kLongestLaunchNs) {
      call.start_ns = launches[at];
      first = &call;
    } else if (first != nullptr && first->track == call.track && first->name == call.name &&
               first->extra == call.extra && first->start_ns > call.end_ns - kLongestLaunchNs &&
               std::min(first->b, call.b) >= 0 && std::max(first->b, call.b) < kTimeLimit) {
      first->b += std::exchange(call.b, ring::kNone);
    }
  }
}

void AddReadings(const Stretch& stretch, const Cut& cut, const NameSource& names,
                 std::vector<pb::Step>& steps) {
  absl::flat_hash_map<ring::Name, std::string> texts;
  for (const HeldEvent& held : stretch.events) {
    const bool is_count = held.event.type == ring::Type::kCount;
    if ((!is_count && held.event.type != ring::Type::kValue) || steps.empty()) continue;
    int32_t step = cut.StepOfHostTime(held.key_ns).first;
    // What is counted on the way to the first step is that step's.
    if (step == kNoStep) step = 0;
    const auto [text, is_new] = texts.try_emplace(held.event.name);
    if (is_new) text->second = Printable(names(held.event.name).substr(0, 100));
    const std::string& name = text->second;
    auto& readings = *(is_count ? steps[step].mutable_counts() : steps[step].mutable_values());
    const auto known = std::find_if(readings.begin(), readings.end(),
                                    [&](const pb::Reading& other) { return other.name() == name; });
    if (known == readings.end() && readings.size() == kMostReadings) continue;
    pb::Reading& reading = known == readings.end() ? *readings.Add() : *known;
    reading.set_name(name);
    reading.set_value(std::bit_cast<double>(held.event.a) + (is_count ? reading.value() : 0));
  }
}

void AddGpuSamples(const Stretch& stretch, std::vector<pb::Step>& steps) {
  std::map<int32_t, std::vector<const ring::Event*>> of_gpu;
  const auto offer = [&](const ring::Event& event) {
    if (event.type == ring::Type::kGpuSample) of_gpu[event.gpu].push_back(&event);
  };
  std::ranges::for_each(stretch.neighbours, offer);
  for (const HeldEvent& held : stretch.events) offer(held.event);
  for (auto& [gpu, samples] : of_gpu) {
    std::ranges::stable_sort(samples, {}, &ring::Event::start_ns);
    for (pb::Step& step : steps) {
      const int64_t start_ns = step.start_ns();
      auto sample = std::ranges::lower_bound(samples, start_ns, {}, &ring::Event::start_ns);
      if (sample != samples.begin() && sample[-1]->start_ns > start_ns - kSampleReachNs) --sample;
      for (; sample != samples.end() && (*sample)->start_ns < EndNs(step); ++sample)
        AddSample(**sample, FiguresOf(gpu, step));
    }
  }
}

}  // namespace steptrace
