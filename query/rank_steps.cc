#include "query/rank_steps.h"

#include <map>
#include <set>

#include "absl/container/inlined_vector.h"
#include "analysis/stages.h"
#include "trace/flaws.h"
#include "trace/ordered_map.h"
#include "trace/status.h"

namespace steptrace {
namespace {

bool HasEveryStep(const Roster::Entry* capture) {
  const pb::CaptureState& state = capture->state;
  return !state.capture().logged() && !state.windowed() && state.expired_steps() == 0 &&
         std::cmp_equal(state.steps(), state.last_step() - state.first_step() + 1);
}

// Of the steps that pass, ascending.
absl::StatusOr<std::vector<int64_t>> StoredNumbers(const JobView& view) {
  std::vector<int64_t> numbers;
  const std::vector<const Roster::Entry*> captures = view.Captures();
  if (!view.only_steps() && std::ranges::all_of(captures, HasEveryStep)) {
    std::vector<Interval> ranges;
    ranges.reserve(captures.size());
    for (const Roster::Entry* capture : captures)
      ranges.push_back({capture->state.first_step(), capture->state.last_step() + 1});
    const IntervalSet all(std::move(ranges));
    for (const Interval range : all.pieces()) {
      for (int64_t number = range.start; number < range.end; ++number) numbers.push_back(number);
    }
    return numbers;
  }
  ASSIGN_OR_RETURN(const std::vector<StepRef> refs, view.Select());
  numbers.reserve(refs.size());
  for (const StepRef& step : refs) numbers.push_back(step.number - step.capture->step_offset);
  std::ranges::sort(numbers);
  numbers.erase(std::unique(numbers.begin(), numbers.end()), numbers.end());
  return numbers;
}

}  // namespace

absl::StatusOr<RankSteps> ReadRankSteps(const JobView& view, size_t most_rows) {
  std::map<uint32_t, const Roster::Entry*> latest;
  for (const Roster::Entry* capture : view.Captures()) {
    if (!capture->state.capture().logged()) latest[capture->rank] = capture;
  }
  RankSteps result;
  std::vector<const pb::CaptureState*> states;
  absl::flat_hash_map<uint32_t, uint32_t> places;
  for (const auto& [rank, capture] : latest) {
    const auto& devices = capture->state.devices();
    places[rank] = static_cast<uint32_t>(states.size());
    states.push_back(&capture->state);
    result.members.push_back(
        {rank, capture->state.capture().host(), devices.empty() ? kHost : *devices.rbegin()});
  }
  const std::vector<uint32_t> stages = FindStages(states);
  for (size_t at = 0; at < stages.size(); ++at) result.members[at].stage = stages[at];
  if (states.empty()) return result;

  // A profiler's few steps may lie far apart, so they are spread by what there is.
  ASSIGN_OR_RETURN(const std::vector<int64_t> numbers, StoredNumbers(LowestRanks(view, 2)));
  constexpr size_t kRun = 4;
  const size_t runs = std::max<size_t>(most_rows / states.size() / kRun, 2);
  std::vector<Interval> ranges = {{-kTimeLimit, kTimeLimit}};
  if (numbers.size() > runs * kRun) {
    ranges.clear();
    for (size_t run = 0; run < runs; ++run) {
      const size_t first = run * (numbers.size() - kRun) / (runs - 1);
      ranges.push_back({numbers[first], numbers[first + kRun - 1]});
    }
    result.weight = static_cast<double>(numbers.size()) / static_cast<double>(runs * kRun);
  }

  std::map<std::pair<uint32_t, int64_t>, StepOfRanks> steps;
  StepOfRanks* step = nullptr;
  for (const Interval range : ranges) {
    RETURN_IF_ERROR(view.ForEachPassingRow(range, [&](const Roster::Entry& capture, int64_t number,
                                                      const pb::JobStep::Row& row) {
      if (row.partial() || row.has_covers() || row.window()) return;
      if (step == nullptr || step->attempt != capture.attempt || step->number != number) {
        step = &steps.try_emplace({capture.attempt, number}, StepOfRanks{capture.attempt, number})
                    .first->second;
      }
      if (row.parts_ns_size() != kParts) return;
      StepOfRanks::Row& out = step->rows.emplace_back(StepOfRanks::Row{places[capture.rank]});
      std::copy(row.parts_ns().begin(), row.parts_ns().end(), out.parts.begin());
    }));
  }
  for (auto& entry : steps) result.steps.push_back(std::move(entry.second));
  return result;
}

absl::Status CheckMatches(const JobView& view) {
  if (!view.filtered() || !view.Captures().empty()) return absl::OkStatus();
  return Error(Code::kNotFound, "no step of {} matches", view.job());
}

bool OnlyLogs(const JobView& view) {
  const std::vector<const Roster::Entry*> captures = view.Captures();
  return !captures.empty() && std::ranges::all_of(captures, [](const Roster::Entry* capture) {
    return capture->state.capture().logged();
  });
}

JobView LowestRanks(const JobView& view, size_t count) {
  std::set<uint32_t> ranks;
  for (const Roster::Entry* capture : view.Captures()) {
    ranks.insert(capture->rank);
    if (ranks.size() > count) ranks.erase(std::prev(ranks.end()));
  }
  pb::Filter filter = view.filter();
  if (!ranks.empty()) filter.mutable_ranks()->Assign(ranks.begin(), ranks.end());
  return view.With(std::move(filter));
}

absl::StatusOr<std::vector<JobPeriod>> ReadPeriods(const JobView& view) {
  struct OfRank {
    uint32_t rank = 0;
    int64_t training_ns = 0;
    int64_t pause_ns = 0;
  };
  OrderedMap<std::pair<uint32_t, int64_t>, absl::InlinedVector<OfRank, 4>> traced, logged;
  RETURN_IF_ERROR(
      LowestRanks(view, 4).ForEachStep([&](const Roster::Entry& capture, const pb::Step& step) {
        if (IsPartial(step) || TimedSteps(step) == 0) return;
        (step.has_logged() ? logged : traced)[{capture.attempt, step.number()}].push_back(
            {capture.rank, TrainingNs(step), PeriodNs(step) - TrainingNs(step)});
      }));
  std::vector<JobPeriod> periods;
  OfRank before;
  for (const auto& [step, ranks] :
       (logged.all().size() > 2 * traced.all().size() ? logged : traced).all()) {
    const OfRank own = std::ranges::max(ranks, {}, &OfRank::pause_ns);
    const OfRank longest = own.pause_ns >= before.pause_ns ? own : before;
    double sum_ns = 0, count = 0;
    for (const OfRank& rank : ranks) {
      if (longest.pause_ns > 0 && rank.rank != longest.rank) continue;
      sum_ns += static_cast<double>(rank.training_ns);
      ++count;
    }
    if (count > 0) periods.push_back({step.first, step.second, sum_ns / count});
    before = own;
  }
  return periods;
}

}  // namespace steptrace
