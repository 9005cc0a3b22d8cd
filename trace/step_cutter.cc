#include "trace/step_cutter.h"

#include <algorithm>
#include <limits>

#include "absl/container/flat_hash_set.h"
#include "trace/sorting.h"

namespace steptrace {
namespace {

using Steps = std::vector<StepBounds>;

std::vector<Row> InTimeOrder(const EventTable& table, pb::Role role) {
  std::vector<Row> rows;
  table.ForEach(role, [&](const Row& row) { rows.push_back(row); });
  std::ranges::stable_sort(rows, StartsBefore());
  return rows;
}

void AddUnnumbered(Interval marker, Steps& steps) {
  steps.push_back({.number = static_cast<int64_t>(steps.size()) + 1, .marker = marker});
}

Steps FromMarkers(const EventTable& table) {
  Steps steps;
  for (const Row& row : InTimeOrder(table, pb::ROLE_STEP_MARKER)) {
    const int64_t number =
        std::clamp(table.Integer(row, pb::MEANING_STEP).value_or(table.shape(row.shape).step()),
                   -kTimeLimit, kTimeLimit);
    // Several threads may mark one step.
    if (!steps.empty() && steps.back().number == number && row.start_ns < steps.back().marker.end) {
      steps.back().marker.Extend(row.interval());
    } else {
      steps.push_back({.number = number, .marker = row.interval()});
    }
  }
  return steps;
}

Steps FromOptimizer(const EventTable& table) {
  Steps steps;
  for (const Row& row : InTimeOrder(table, pb::ROLE_OPTIMIZER_STEP)) {
    const int64_t start = steps.empty() ? table.extent().start : steps.back().marker.end;
    // An optimizer that wraps another steps once.
    if (steps.empty() || row.interval().end > start)
      AddUnnumbered({start, row.interval().end}, steps);
  }
  return steps;
}

Steps FromRunSpans(const EventTable& table) {
  Steps steps;
  for (const Row& row : InTimeOrder(table, pb::ROLE_RUN)) AddUnnumbered(row.interval(), steps);
  return steps;
}

// Every device executes a source node in each run, so one that does so again opens the next.
Steps FromRuns(const EventTable& table) {
  std::vector<int64_t> openings;
  absl::flat_hash_set<std::string> devices;
  for (const Row& row : InTimeOrder(table, pb::ROLE_RUN_SOURCE)) {
    const std::string& device = table.shape(row.shape).process();
    if (devices.insert(device).second) continue;
    openings.push_back(row.start_ns);
    devices = {device};
  }
  if (devices.empty()) return {};
  std::vector<Interval> runs(openings.size() + 1);
  table.ForEach([](pb::Role role) { return role != pb::ROLE_PROFILER; },
                [&](const Row& row) {
                  if (!table.shape(row.shape).has_duration()) return;
                  const auto run =
                      std::ranges::upper_bound(openings, row.start_ns) - openings.begin();
                  runs[run].Extend(row.interval());
                });
  Steps steps;
  for (const Interval run : runs) {
    if (run.IsSet()) AddUnnumbered(run, steps);
  }
  return steps;
}

// The last step whose marker or window starts at or before the instant, or kNoStep.
int32_t LastStartedBy(const Steps& steps, Interval StepBounds::* part, int64_t instant) {
  const auto after = std::ranges::upper_bound(
      steps, instant, {}, [part](const StepBounds& step) { return (step.*part).start; });
  return static_cast<int32_t>(after - steps.begin()) - 1;
}

int32_t StepHolding(const Steps& steps, Interval StepBounds::* part, int64_t instant) {
  const int32_t step = LastStartedBy(steps, part, instant);
  return step != kNoStep && (steps[step].*part).Holds(instant) ? step : kNoStep;
}

// The step in whose window, or in the gap before it, the instant is.
int32_t StepOfPeriod(const Steps& steps, int64_t instant) {
  const int32_t step = LastStartedBy(steps, &StepBounds::window, instant);
  if (step == kNoStep || steps[step].window.Holds(instant)) return step;
  return step + 1 < std::ssize(steps) ? step + 1 : kNoStep;
}

// Reads correlation ids. One beyond int64 is text, and is joined by that text.
class Correlations {
 public:
  explicit Correlations(const EventTable& table) : table_(table) {
    for (ShapeId id = 0; id < table.shape_count(); ++id) {
      fields_.push_back(table.FindField(id, pb::MEANING_CORRELATION));
    }
  }
  std::optional<int64_t> Of(const Row& row) const {
    if (!fields_[row.shape]) return std::nullopt;
    if (const auto number = table_.Integer(row, *fields_[row.shape])) return number;
    const std::string text = table_.Text(row, pb::MEANING_CORRELATION);
    if (text.empty()) return std::nullopt;
    return static_cast<int64_t>(Hash(text));
  }

 private:
  const EventTable& table_;
  std::vector<std::optional<uint32_t>> fields_;
};

// Finds calls by correlation id. Ids ascend with time on each thread, so a sorted list is nearly
// free to build, and each look-up lands close to the one before.
class Launches {
 public:
  Launches(const EventTable& table, const Correlations& correlations) {
    table.ForEach(IsRuntimeCall, [&](const Row& row) {
      if (const auto id = correlations.Of(row)) calls_.push_back({*id, &row});
    });
    SortRuns(calls_.begin(), calls_.end(), [](const Call& a, const Call& b) {
      return a.id != b.id ? a.id < b.id : a.row->start_ns < b.row->start_ns;
    });
  }

  // Where an id was used more than once, the last call that is not after `instant`, if any is.
  const Row* Find(int64_t id, int64_t instant) {
    const auto first = LowerBoundNear(calls_, last_, id, &Call::id);
    if (first == calls_.end() || first->id != id) return nullptr;
    if (first + 1 == calls_.end() || first[1].id != id) return first->row;
    return std::partition_point(
               first + 1, calls_.cend(),
               [&](const Call& call) { return call.id == id && call.row->start_ns <= instant; })[-1]
        .row;
  }

 private:
  struct Call {
    int64_t id;
    const Row* row;
  };

  std::vector<Call> calls_;
  size_t last_ = 0;
};

void SetWindows(Cut& cut) {
  for (StepBounds& step : cut.steps) step.window = step.marker;
  for (const Work& work : cut.work) {
    if (work.step == kNoStep) continue;
    int64_t& end = cut.steps[work.step].window.end;
    end = std::max(end, work.row->interval().end);
  }
  int64_t previous_end =
      cut.previous ? cut.previous->window.end : std::numeric_limits<int64_t>::min();
  for (StepBounds& step : cut.steps) {
    step.window.start = std::max(step.window.start, previous_end);
    step.window.end = previous_end = std::max(step.window.end, step.window.start);
  }
}

void AssignWork(const EventTable& table, const Correlations& correlations, Launches& launches,
                Cut& cut) {
  table.ForEach(IsWork, [&](const Row& row) {
    const std::optional<int64_t> id = correlations.Of(row);
    const Row* launch = id ? launches.Find(*id, row.start_ns) : nullptr;
    cut.work.push_back(
        {&row, launch,
         launch ? StepHolding(cut.steps, &StepBounds::marker, launch->start_ns) : kNoStep});
  });
  SetWindows(cut);
  for (Work& work : cut.work) {
    if (work.launch == nullptr) work.step = cut.StepOfWindow(work.row->start_ns);
  }
}

void FlagStep(pb::Flaw flaw, StepBounds& step, Cut& cut) {
  AddFlaw(flaw, 1, step.flaws);
  AddFlaw(flaw, 1, cut.flaws);
}

// Damage that cannot be placed might have touched any step.
void FlagDamage(const EventTable& table, Launches& launches, Cut& cut) {
  FlawCounts unplaced;
  for (const Damage& damage : table.damage()) {
    AddFlaw(damage.flaw, 1, cut.flaws);
    if (!damage.touches_steps) continue;
    const Row* launch = damage.correlation ? launches.Find(*damage.correlation,
                                                           damage.start_ns.value_or(kTimeLimit))
                                           : nullptr;
    if (launch == nullptr && !damage.start_ns) {
      AddFlaw(damage.flaw, 1, unplaced);
      continue;
    }
    const int32_t owner = StepHolding(cut.steps, &StepBounds::marker,
                                      launch != nullptr ? launch->start_ns : *damage.start_ns);
    const int32_t during = damage.start_ns ? StepOfPeriod(cut.steps, *damage.start_ns) : kNoStep;
    if (owner != kNoStep) AddFlaw(damage.flaw, 1, cut.steps[owner].flaws);
    if (during != kNoStep && during != owner) AddFlaw(damage.flaw, 1, cut.steps[during].flaws);
  }
  for (StepBounds& step : cut.steps) AddFlaws(unplaced, step.flaws);
}

// With no other step to compare it with, a stub is a marker in a real profile that holds nothing.
bool IsLoneStub(const EventTable& table, Interval marker) {
  bool profiled = false;
  bool operated = false;
  table.ForEach(pb::ROLE_PROFILER, [&](const Row&) { profiled = true; });
  table.ForEach(pb::ROLE_HOST_OP, [&](const Row& row) { operated |= marker.Holds(row.start_ns); });
  return profiled && !operated && marker.Length() < 1000 * kMicrosecond;
}

// Stopping the profiler closes the step that it has only just opened.
void FlagStub(const EventTable& table, Cut& cut) {
  const auto last = static_cast<int32_t>(cut.steps.size()) - 1;
  const auto is_its_own = [&](const Work& work) {
    return work.step == last && (work.launch != nullptr || last == 0);
  };
  if (cut.source != pb::STEP_SOURCE_MARKER || std::ranges::any_of(cut.work, is_its_own)) return;
  std::vector<int64_t> lengths;
  lengths.reserve(last);
  for (int32_t step = 0; step < last; ++step) lengths.push_back(cut.steps[step].marker.Length());
  std::ranges::sort(lengths);
  const Interval marker = cut.steps[last].marker;
  if (last == 0 ? IsLoneStub(table, marker) : marker.Length() < lengths[(last - 1) / 2] / 10) {
    FlagStep(pb::FLAW_PROFILER_STUB, cut.steps[last], cut);
  }
}

// A kernel launch that comes after all recorded work plainly lost its kernel. A dispatch need not
// launch anything, so it takes over half of a step's to say the same.
void FlagEndedTracing(const EventTable& table, Cut& cut) {
  if (cut.work.empty() || CountOf(pb::FLAW_FILE_CUT, cut.flaws) > 0) return;
  struct Tally {
    int64_t last_work_end = -kTimeLimit;
    size_t dispatches = 0;
    size_t late_dispatches = 0;
    bool late_launch = false;
  };
  std::vector<Tally> tallies(cut.steps.size());
  int64_t last_sign_of_work = -kTimeLimit;
  for (const Work& work : cut.work) {
    const int64_t end = work.row->interval().end;
    // The two clocks can disagree by enough that a kernel seems to end before its launch.
    last_sign_of_work =
        std::max({last_sign_of_work, end, work.launch ? work.launch->start_ns : end});
    if (work.step == kNoStep) continue;
    tallies[work.step].last_work_end = std::max(tallies[work.step].last_work_end, end);
  }
  table.ForEach(pb::ROLE_KERNEL_LAUNCH, [&](const Row& row) {
    if (row.start_ns <= last_sign_of_work) return;
    const int32_t step = StepHolding(cut.steps, &StepBounds::marker, row.start_ns);
    if (step != kNoStep) tallies[step].late_launch = true;
  });
  table.ForEach(pb::ROLE_DISPATCH, [&](const Row& row) {
    const int32_t step = StepHolding(cut.steps, &StepBounds::marker, row.start_ns);
    if (step == kNoStep) return;
    ++tallies[step].dispatches;
    tallies[step].late_dispatches += row.start_ns >= tallies[step].last_work_end;
  });
  for (size_t step = 0; step < tallies.size(); ++step) {
    if (tallies[step].late_launch || 2 * tallies[step].late_dispatches > tallies[step].dispatches) {
      FlagStep(pb::FLAW_DEVICE_TRACE_ENDED, cut.steps[step], cut);
    }
  }
}

}  // namespace

int32_t Cut::StepOfWindow(int64_t instant) const {
  return StepHolding(steps, &StepBounds::window, instant);
}

std::pair<int32_t, Interval> Cut::StepOfHostTime(int64_t instant) const {
  int32_t step = LastStartedBy(steps, &StepBounds::marker, instant);
  if (steps.empty()) return {kNoStep, {-kTimeLimit, kTimeLimit}};
  if (step == kNoStep) {
    const Interval gap = {previous ? previous->marker.end : steps[0].marker.start,
                          steps[0].marker.start};
    return gap.Holds(instant) ? std::pair(0, gap)
                              : std::pair(kNoStep, Interval{-kTimeLimit, gap.start});
  }
  const int64_t next_start =
      step + 1 < std::ssize(steps) ? steps[step + 1].marker.start : kTimeLimit;
  const Interval marker = steps[step].marker;
  if (marker.Holds(instant)) return {step, {marker.start, std::min(marker.end, next_start)}};
  return {++step < std::ssize(steps) ? step : kNoStep, {marker.end, next_start}};
}

Cut CutSteps(const EventTable& table) {
  Cut cut;
  for (const auto& [source, find] : {std::pair{pb::STEP_SOURCE_MARKER, &FromMarkers},
                                     {pb::STEP_SOURCE_OPTIMIZER, &FromOptimizer},
                                     {pb::STEP_SOURCE_RUN, &FromRunSpans},
                                     {pb::STEP_SOURCE_RUN, &FromRuns}}) {
    cut.steps = find(table);
    if (cut.steps.empty()) continue;
    cut.source = source;
    break;
  }
  if (cut.steps.empty()) AddUnnumbered(table.extent(), cut.steps);

  const Correlations correlations(table);
  Launches launches(table, correlations);
  AssignWork(table, correlations, launches, cut);
  FlagDamage(table, launches, cut);
  FlagStub(table, cut);
  FlagEndedTracing(table, cut);
  return cut;
}

Cut CutStretch(const EventTable& table, Cut cut) {
  const Correlations correlations(table);
  Launches launches(table, correlations);
  AssignWork(table, correlations, launches, cut);
  return cut;
}

}  // namespace steptrace
