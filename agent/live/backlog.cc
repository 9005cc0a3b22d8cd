#include "agent/live/backlog.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <ranges>
#include <set>

namespace steptrace {
namespace {

using ring::Event;
using ring::Kind;
using ring::Type;

constexpr int64_t kDay = kSecond * 3600 * 24;
constexpr int64_t kWindowNs = 10 * kSecond;
// How long a step waits for a value that is recorded after it.
constexpr int64_t kLingerNs = 500 * kMillisecond;
// A launch may have no work, as while a CUDA graph is captured. This long after all else has come,
// that is taken to be so.
constexpr int64_t kNoWorkNs = kSecond;
// A step whose work has not come by then is sent as it is, and again when it has.
constexpr int64_t kOverdueNs = 5 * kSecond;
constexpr int64_t kLongestHoldNs = 600 * kSecond;
// One span starts the loader, and the hooks count up to 16 fetches towards a first step.
constexpr int kMostFirstInputs = 17;
constexpr size_t kMostCarried = 512;

Interval TimesOf(const Event& event) { return {event.start_ns, event.end_ns}; }

pb::StepSource SourceOf(const Event& step) {
  return (step.flags & ring::kInferred) != 0 ? pb::STEP_SOURCE_OPTIMIZER : pb::STEP_SOURCE_MARKER;
}

// Work goes with its launch. Without one, it goes with the window that it starts in.
bool IsBefore(const HeldEvent& held, int64_t host_ns, int64_t work_ns,
              const absl::flat_hash_map<int64_t, int64_t>& launches) {
  if (held.event.type == Type::kGpuSample) return held.key_ns < work_ns;
  if (held.event.type != Type::kWork) return held.key_ns < host_ns;
  const auto launch = launches.find(held.event.a);
  return launch != launches.end() ? launch->second < host_ns : held.key_ns < work_ns;
}

// A first step is found only at its forward pass, and reaches back over the wait for its batches.
// Returns how far back that could be.
int64_t EarliestFirstStep(const std::vector<HeldEvent>& events, const Moment& moment) {
  const bool waits = moment.input_start_ns != 0;
  int64_t start_ns = waits ? moment.input_start_ns : moment.now_ns;
  int spans = waits;
  for (const HeldEvent& held : std::views::reverse(events)) {
    if (held.event.type != Type::kSpan || ring::KindOf(held.event.name) != Kind::kInput) continue;
    if (++spans > kMostFirstInputs || held.event.end_ns < start_ns - kSecond) break;
    start_ns = held.event.start_ns;
  }
  return std::clamp(start_ns, moment.now_ns - kLongestHoldNs, moment.now_ns);
}

}  // namespace

Interval PlausibleLiveTimes() { return {NowNs() - 180 * kDay, NowNs() + kDay}; }

bool IsSound(const Event& event, Interval times) {
  if (!times.Holds(event.start_ns) || !times.Holds(event.end_ns) || event.end_ns < event.start_ns)
    return false;
  const Kind kind = ring::KindOf(event.name);
  switch (event.type) {
    case Type::kSpan:
      return kind <= Kind::kCollectiveCall;
    case Type::kStep:
      return event.a > -kTimeLimit && event.a < kTimeLimit && event.b > 0 && event.b < kTimeLimit;
    case Type::kCall:
      return kind == Kind::kLaunch || kind == Kind::kRuntimeCall;
    case Type::kWork:
      return kind >= Kind::kKernel && kind <= Kind::kMemset && event.gpu != ring::kHost;
    case Type::kLost:
      return event.b > 0 && event.b < kSecond;
    case Type::kGpuSample:
      return event.gpu != ring::kHost;
    case Type::kValue:
    case Type::kCount:
    case Type::kMemory:
    case Type::kSynced:
      return event.end_ns == event.start_ns;
  }
  return false;
}

Backlog::Backlog(pb::Progress::Sent& sent) : sent_(sent), replay_end_(sent.read()) {
  for (const std::string& bytes : sent.carried()) {
    Event event = {};
    std::memcpy(&event, bytes.data(), std::min(bytes.size(), sizeof event));
    if (IsSound(event, PlausibleLiveTimes())) carried_.push_back(event);
  }
}

bool Backlog::Add(const Event& event, uint64_t position) {
  // A loss is held until every step that it may have touched has heard of it.
  HeldEvent held = {event, position, event.type == Type::kLost ? event.end_ns : event.start_ns};
  if (event.type == Type::kSynced) {
    synced_ns_ = std::max(synced_ns_, event.start_ns);
    return true;
  }
  if (event.type == Type::kStep) {
    last_readings_ = std::exchange(next_readings_, {});
    if (position < replay_end_ && event.b <= sent_.ordinal()) return true;
    const int64_t last_end_ns = !steps_.empty()       ? steps_.back().event.end_ns
                                : sent_.ordinal() > 0 ? sent_.marker_end_ns()
                                                      : 0;
    if (event.start_ns < last_end_ns) return false;
    steps_.push_back(held);
    return true;
  }
  if (event.type == Type::kValue || event.type == Type::kCount) {
    if ((event.flags & ring::kBetweenSteps) != 0 && !steps_.empty() &&
        !last_readings_.contains(event.name)) {
      held.key_ns = steps_.back().event.end_ns - 1;
    } else if (next_readings_.size() < kMostCarried) {
      next_readings_.insert(event.name);
    }
  }
  events_.push_back(held);
  return true;
}

Backlog::Launches Backlog::FindLaunches() const {
  Launches launches;
  launches.reserve(events_.size() / 2);
  for (const HeldEvent& held : events_) {
    if (held.event.type == Type::kCall && held.event.a != ring::kNone)
      launches[held.event.a] = held.key_ns;
  }
  return launches;
}

void Backlog::DropSent() {
  Launches launches = FindLaunches();
  // Work that was sent with its launch may start after the last window.
  for (const Event& event : carried_) {
    if (event.type == Type::kWork && event.a != ring::kNone) launches.try_emplace(event.a, 0);
  }
  const int64_t work_ns = std::max(sent_.host_ns(), sent_.window_end_ns());
  std::erase_if(events_, [&](const HeldEvent& held) {
    return held.position < replay_end_ && IsBefore(held, sent_.host_ns(), work_ns, launches);
  });
  replay_end_ = 0;
}

std::vector<Backlog::Arrivals> Backlog::FindArrivals(size_t count, const Moment& moment,
                                                     const Launches& launches) const {
  std::vector<Interval> markers;
  std::vector<Arrivals> arrivals;
  for (size_t step = 0; step < count; ++step) {
    markers.push_back(TimesOf(steps_[step].event));
    arrivals.push_back({markers.back().end, true});
  }
  const auto step_of = [&](int64_t instant) {
    const size_t step =
        std::ranges::upper_bound(markers, instant, {}, &Interval::end) - markers.begin();
    return step < count && markers[step].Holds(instant) ? step : count;
  };
  absl::flat_hash_set<int64_t> worked(launches.size());
  for (const HeldEvent& held : events_) {
    if (held.event.type != Type::kWork) continue;
    const auto launch = launches.find(held.event.a);
    if (launch == launches.end()) continue;
    worked.insert(held.event.a);
    if (const size_t step = step_of(launch->second); step < count)
      arrivals[step].window_end_ns = std::max(arrivals[step].window_end_ns, held.event.end_ns);
  }
  for (const HeldEvent& held : events_) {
    if (ring::KindOf(held.event.name) != Kind::kLaunch || worked.contains(held.event.a)) continue;
    if (const size_t step = step_of(held.key_ns); step < count) arrivals[step].complete = false;
  }
  int64_t end_ns = sent_.ordinal() > 0 ? sent_.window_end_ns() : 0;
  for (Arrivals& step : arrivals) {
    step.window_end_ns = end_ns = std::max(end_ns, step.window_end_ns);
    const bool traced = moment.device_start_ns != 0 && moment.device_start_ns < end_ns &&
                        (moment.device_stop_ns == 0 || end_ns <= moment.device_stop_ns);
    // Once tracing is over, nothing is to be gained by waiting.
    const bool is_last_word = moment.ended || moment.device_stop_ns != 0;
    step.complete =
        !traced || synced_ns_ >= end_ns + (step.complete || is_last_word ? 0 : kNoWorkNs);
  }
  return arrivals;
}

void Backlog::FlagLosses(const Launches& launches, Cut& cut) const {
  for (const HeldEvent& held : events_) {
    const Event& loss = held.event;
    if (loss.type != Type::kLost) continue;
    Interval times = TimesOf(loss);
    if ((loss.flags & ring::kUntimed) != 0) {
      const auto launch = launches.find(loss.a);
      if (launch == launches.end()) continue;
      times = {launch->second, launch->second + 1};
    }
    for (StepBounds& step : cut.steps) {
      if (times.start < std::max(step.marker.end, step.window.end) && step.marker.start < times.end)
        AddFlaw(FlawOf(loss), loss.b, step.flaws);
    }
  }
}

// It has the host's figures, and none of the GPU's, since it is not known which work is missing.
std::optional<Stretch> Backlog::TakeOverdue(const Moment& moment) {
  const size_t at = sent_.overdue();
  if (at >= steps_.size() || moment.now_ns < steps_[at].event.end_ns + kOverdueNs)
    return std::nullopt;
  const Event& step = steps_[at].event;
  Stretch stretch = {.provisional_place = static_cast<uint32_t>(at)};
  stretch.cut.source = SourceOf(step);
  AddFlaw(pb::FLAW_DEVICE_WORK_MISSING, 1,
          stretch.cut.steps.emplace_back(StepBounds{step.a, TimesOf(step)}).flaws);
  for (const HeldEvent& held : events_) {
    if (held.event.type != Type::kWork && TimesOf(step).Holds(held.key_ns))
      stretch.events.push_back(held);
  }
  sent_.set_overdue(sent_.overdue() + 1);
  return stretch;
}

std::optional<Stretch> Backlog::TakeSteps(const Moment& moment) {
  // A stretch has one source, and no step is missing from it. A revision keeps its steps.
  const Event first = steps_.front().event;
  size_t count = 1;
  while (count < steps_.size() && sent_.overdue() == 0 &&
         steps_[count].event.flags == first.flags &&
         steps_[count].event.b == steps_[count - 1].event.b + 1) {
    ++count;
  }
  const bool forced = moment.ended || full() || moment.now_ns > first.end_ns + kLongestHoldNs;
  if (!forced && count == steps_.size() && moment.between_steps &&
      moment.now_ns < steps_.back().event.end_ns + kLingerNs && --count == 0) {
    return std::nullopt;
  }
  const Launches launches = FindLaunches();
  const std::vector<Arrivals> arrivals = FindArrivals(count, moment, launches);
  Stretch stretch = {.revision = sent_.overdue() > 0};
  if (!forced && moment.device_stop_ns == 0)
    count = std::ranges::find(arrivals, false, &Arrivals::complete) - arrivals.begin();
  if (count == 0) return TakeOverdue(moment);

  Cut& cut = stretch.cut;
  cut.source = SourceOf(first);
  if (sent_.ordinal() > 0 && first.b == sent_.ordinal() + 1)
    cut.previous = {.marker = {0, sent_.marker_end_ns()}, .window = {0, sent_.window_end_ns()}};
  uint64_t dropped = sent_.dropped();
  for (size_t at = 0; at < count; ++at) {
    const Event& event = steps_[at].event;
    StepBounds& step = cut.steps.emplace_back(
        StepBounds{event.a, TimesOf(event), {event.start_ns, arrivals[at].window_end_ns}});
    if (at == 0) step.flaws = sent_.flaws();
    const uint64_t before =
        std::exchange(dropped, std::max<uint64_t>(dropped, std::max<int64_t>(event.c, 0)));
    AddFlaw(pb::FLAW_EVENT_DROPPED, dropped - before, step.flaws);
    const bool untraced =
        moment.device_stop_ns != 0 && arrivals[at].window_end_ns > moment.device_stop_ns;
    for (const auto& [flaw, holds] :
         {std::pair{pb::FLAW_STEP_TOO_LONG, event.start_ns < sent_.host_ns()},
          {pb::FLAW_DEVICE_WORK_MISSING, !arrivals[at].complete},
          {pb::FLAW_STEP_UNFINISHED, (event.flags & ring::kUnfinished) != 0},
          {pb::FLAW_NO_DEVICE_DATA, untraced}}) {
      AddFlaw(flaw, holds, step.flaws);
      AddFlaw(flaw, holds, cut.flaws);
    }
  }
  FlagLosses(launches, cut);
  const Event last = steps_[count - 1].event;
  const int64_t host_ns = std::max(sent_.host_ns(), last.end_ns);
  Fill(host_ns, std::max(host_ns, arrivals[count - 1].window_end_ns), launches, stretch);
  sent_.set_overdue(sent_.overdue() - stretch.revision);

  const auto end = steps_.begin() + static_cast<ptrdiff_t>(count);
  stretch.events.insert(stretch.events.end(), steps_.begin(), end);
  steps_.erase(steps_.begin(), end);
  sent_.set_marker_end_ns(last.end_ns);
  sent_.set_window_end_ns(arrivals[count - 1].window_end_ns);
  sent_.set_ordinal(last.b);
  sent_.set_last_step(last.a);
  sent_.set_dropped(dropped);
  sent_.clear_flaws();
  return stretch;
}

// With no steps at all, events are summed up by windows. After the last step, they are only sent.
std::optional<Stretch> Backlog::TakeWindows(const Moment& moment) {
  const bool windowed = sent_.ordinal() == 0;
  const bool all = moment.ended || full();
  const bool stepless = windowed && !moment.step_open;
  const int64_t now_ns = stepless ? EarliestFirstStep(events_, moment) : moment.now_ns;
  const int64_t hold_ns = stepless ? kWindowNs + kSecond : kLongestHoldNs;
  if (!all && events_.front().key_ns > now_ns - hold_ns) return std::nullopt;
  Interval times;
  for (const HeldEvent& held : events_)
    times.Extend({held.key_ns, std::max(held.key_ns + 1, held.event.end_ns)});
  Stretch stretch;
  int64_t end_ns = std::max(all ? times.end : now_ns - kSecond, sent_.host_ns());
  if (windowed) {
    const int64_t start_ns = std::max({times.start, sent_.host_ns(), sent_.window_end_ns()});
    if (!all) end_ns -= std::max<int64_t>(end_ns - start_ns, 0) % kWindowNs;
    std::set<int64_t> places;
    for (const HeldEvent& held : events_) {
      if (held.key_ns >= start_ns && held.key_ns < end_ns)
        places.insert((held.key_ns - start_ns) / kWindowNs);
    }
    Cut& cut = stretch.cut;
    cut.source = pb::STEP_SOURCE_WINDOW;
    if (sent_.has_marker_end_ns())
      cut.previous = {.marker = {0, sent_.marker_end_ns()}, .window = {0, sent_.window_end_ns()}};
    for (const int64_t place : places) {
      sent_.set_windows(sent_.windows() + 1);
      const int64_t start = start_ns + place * kWindowNs;
      // The last one lasts until its spans have ended.
      const int64_t end =
          all && place == *places.rbegin() ? end_ns : std::min(start + kWindowNs, end_ns);
      cut.steps.push_back({static_cast<int64_t>(sent_.windows() % kTimeLimit), {start, end}});
      sent_.set_marker_end_ns(end);
      sent_.set_window_end_ns(end);
    }
    if (!places.empty()) {
      cut.steps.back().flaws = sent_.flaws();
      AddFlaw(pb::FLAW_EVENT_DROPPED, moment.dropped - std::min(moment.dropped, sent_.dropped()),
              cut.steps.back().flaws);
      sent_.set_dropped(moment.dropped);
      sent_.clear_flaws();
    }
    FlagLosses(FindLaunches(), cut);
  }
  Fill(end_ns, std::max(end_ns, sent_.window_end_ns()), FindLaunches(), stretch);
  if (stretch.events.empty()) return std::nullopt;
  return stretch;
}

void Backlog::Fill(int64_t host_ns, int64_t work_ns, const Launches& launches, Stretch& stretch) {
  stretch.neighbours = carried_;
  std::vector<HeldEvent> later;
  stretch.events.reserve(events_.size() + steps_.size());
  for (const HeldEvent& held : events_) {
    const bool before = IsBefore(held, host_ns, work_ns, launches);
    (before ? stretch.events : later).push_back(held);
    if (!before && held.event.type == Type::kWork && held.key_ns < work_ns)
      stretch.neighbours.push_back(held.event);
  }
  events_ = std::move(later);
  sent_.set_host_ns(host_ns);
}

// Later steps need work that runs on into them, each device's memory level, and one event of each
// sort whose absence would otherwise mean "not recorded".
void Backlog::Carry(const Stretch& stretch) {
  std::vector<Event> carried;
  std::map<std::tuple<Type, uint16_t, Kind>, Event> latest;
  const Event* previous = nullptr;
  const auto offer = [&](const Event& event) {
    const Kind kind = event.type == Type::kSpan ? ring::KindOf(event.name) : Kind::kOther;
    if (event.type == Type::kWork && event.end_ns > sent_.window_end_ns()) {
      carried.push_back(event);
    } else if (event.type == Type::kWork) {
      if (previous == nullptr || previous->gpu != event.gpu)
        latest[{event.type, event.gpu, kind}] = event;
      previous = &event;
    } else if (event.type == Type::kMemory || event.type == Type::kGpuSample ||
               kind != Kind::kOther) {
      Event& held = latest.try_emplace({event.type, event.gpu, kind}, event).first->second;
      if (event.start_ns >= held.start_ns) held = event;
    }
  };
  std::ranges::for_each(carried_, offer);
  for (const HeldEvent& held : stretch.events) offer(held.event);
  for (const auto& entry : latest) carried.push_back(entry.second);
  carried_.assign(carried.end() - static_cast<ptrdiff_t>(std::min(carried.size(), kMostCarried)),
                  carried.end());
  sent_.clear_carried();
  for (const Event& event : carried_) sent_.add_carried(&event, sizeof event);
}

std::optional<Stretch> Backlog::Take(const Moment& moment, uint64_t position) {
  if (replay_end_ > 0) DropSent();
  std::optional<Stretch> stretch = !steps_.empty()    ? TakeSteps(moment)
                                   : !events_.empty() ? TakeWindows(moment)
                                                      : std::nullopt;
  if (stretch && !stretch->provisional_place) Carry(*stretch);
  // Events that came late are before the times in `sent_`, so `read` may move only with those.
  if (stretch ? !stretch->provisional_place : events_.empty()) sent_.set_read(position);
  sent_.set_tail(std::min(events_.empty() ? position : events_.front().position,
                          steps_.empty() ? position : steps_.front().position));
  return stretch;
}

}  // namespace steptrace
