#include "query/totals.h"

#include <algorithm>

#include <map>
#include "trace/name_totals.h"
#include "trace/parallel.h"
#include "trace/status.h"
#include "trace/step_checks.h"
#include "trace/text.h"

namespace steptrace {
namespace {

struct Sum {
  NameTotal total;
  std::optional<pb::Launch> launch;

  void Offer(const pb::Launch& other) {
    if (!launch || other.duration_ns() > launch->duration_ns()) launch = other;
  }
};

// By chunk and index, so that names are looked up only once, at the end.
using Sums = absl::flat_hash_map<std::pair<uint64_t, uint32_t>, Sum>;

absl::Status AddRun(const JobView& view, TotalsOf which, const Roster::Entry& capture,
                    const pb::StepRun& run, Sums& sums) {
  const auto passes = [&](const pb::Step& step) { return view.Passes(capture, step); };
  if (view.only_steps() && std::none_of(run.steps().begin(), run.steps().end(), passes))
    return absl::OkStatus();
  ASSIGN_OR_RETURN(const pb::StepDetails details, OpenDetails(run));
  std::vector<NameTotal> of_name(details.name_shapes_size());
  const auto add_one = [&](const NameTotal& total) { of_name[total.name].Add(total); };
  const auto add = [&](const pb::StepDetails::OfStep& step) {
    if (which == TotalsOf::kWork) return ForEachTotal(step.totals(), add_one);
    ForEachTotal(step.host_totals(), add_one);
    ForEachTotal(step.unlaunched_totals(), add_one);
  };
  if (!view.only_steps()) add(details.outside_steps());
  for (int position = 0; position < run.steps_size(); ++position) {
    if (passes(run.steps(position))) add(details.steps(position));
  }
  const auto sum_of = [&](int name) -> Sum& {
    return sums[{run.chunks(static_cast<int>(details.name_chunks(name))),
                 details.name_shapes(name)}];
  };
  for (int name = 0; name < details.name_shapes_size(); ++name) {
    if (of_name[name].calls > 0) sum_of(name).total.Add(of_name[name]);
  }
  for (int at = 0; at < details.launches_size(); ++at) {
    const auto name = static_cast<int>(details.launch_names(at));
    if (of_name[name].calls > 0) sum_of(name).Offer(details.launches(at));
  }
  return absl::OkStatus();
}

// Whether the store has every run that the subtotal covers.
absl::StatusOr<bool> IsWhole(const JobView& view, const pb::CaptureState& state,
                             const pb::Subtotal& subtotal) {
  const auto& ranges = state.run_ranges();
  const auto end = std::upper_bound(ranges.begin(), ranges.end(), subtotal.first_run());
  if ((end - ranges.begin()) % 2 == 0 || *end <= subtotal.sums().index()) return false;
  if (state.expired_steps() == 0) return true;
  const absl::Status first =
      view.store()
          .StepRun(view.job(), state, subtotal.sums().start_ns(), subtotal.first_run())
          .status();
  if (!absl::IsNotFound(first)) RETURN_IF_ERROR(first);
  return first.ok();
}

// Takes each subtotal of which all steps pass, and reads the runs between those.
absl::Status AddCapture(const JobView& view, TotalsOf which, const Roster::Entry& capture,
                        Sums& sums) {
  const pb::CaptureState& state = capture.state;
  // The runs from these on are still to be counted.
  uint64_t next_run = 0;
  int64_t next_ns = view.times().start;
  const auto add_runs = [&](uint64_t end_run, int64_t last_ns) {
    if (next_run >= end_run) return absl::OkStatus();
    return view.store().ForEachStepRun(view.job(), state,
                                       {next_ns, std::min(last_ns, view.times().end)},
                                       [&](const pb::StepRun& run) {
                                         return run.index() >= next_run && run.index() < end_run
                                                    ? AddRun(view, which, capture, run, sums)
                                                    : absl::OkStatus();
                                       });
  };
  ASSIGN_OR_RETURN(const auto subtotals, view.store().Subtotals(view.job(), state.id()));
  for (const pb::Subtotal& subtotal : subtotals) {
    const pb::StepRun& whole = subtotal.sums();
    if (subtotal.first_run() < next_run || whole.steps_size() != 2) continue;
    const bool all_pass =
        view.Passes(capture, whole.steps(0)) && view.Passes(capture, whole.steps(1));
    if (all_pass) {
      ASSIGN_OR_RETURN(const bool is_whole, IsWhole(view, state, subtotal));
      if (!is_whole) continue;
    } else if (view.MayPass(capture, {whole.steps(0).number(), whole.steps(1).number()})) {
      continue;
    }
    RETURN_IF_ERROR(add_runs(subtotal.first_run(), subtotal.last_start_ns()));
    if (all_pass) RETURN_IF_ERROR(AddRun(view, which, capture, whole, sums));
    next_run = uint64_t{whole.index()} + 1;
    next_ns = std::max(next_ns, subtotal.last_start_ns());
  }
  return add_runs(state.run_ranges().empty() ? 0 : *state.run_ranges().rbegin(), kTimeLimit);
}

absl::StatusOr<Sums> AddUp(const JobView& view, TotalsOf which) {
  Sums sums;
  // The index of steps finds a few of them faster.
  if (view.limits_steps_to(256)) {
    RETURN_IF_ERROR(view.ForEachRun([&](const Roster::Entry& capture, const pb::StepRun& run) {
      return capture.state.capture().logged() ? absl::OkStatus()
                                              : AddRun(view, which, capture, run, sums);
    }));
    return sums;
  }
  std::vector<const Roster::Entry*> captures = view.Captures();
  std::erase_if(captures,
                [](const Roster::Entry* capture) { return capture->state.capture().logged(); });
  const size_t at_once = captures.size() / 256 + 1;
  RETURN_IF_ERROR(InOrder<Sums>((captures.size() + at_once - 1) / at_once, view.threads(),
                                [&](size_t task, Sums& some) {
                                  some.erase(some.begin(), some.end());
                                  for (size_t at = task * at_once;
                                       at < std::min((task + 1) * at_once, captures.size()); ++at)
                                    RETURN_IF_ERROR(AddCapture(view, which, *captures[at], some));
                                  return absl::OkStatus();
                                },
                                [&](Sums& some) {
                                  for (const auto& [ref, more] : some) {
                                    Sum& sum = sums[ref];
                                    sum.total.Add(more.total);
                                    if (more.launch) sum.Offer(*more.launch);
                                  }
                                  return absl::OkStatus();
                                }));
  return sums;
}

}  // namespace

absl::Status ForEachName(const JobView& view, TotalsOf which, TotalVisitor visit) {
  ASSIGN_OR_RETURN(const Sums sums, AddUp(view, which));
  std::map<uint64_t, std::vector<const Sums::value_type*>> of_chunk;
  for (const auto& entry : sums) of_chunk[entry.first.first].push_back(&entry);
  std::vector<std::vector<const Sums::value_type*>*> chunks;
  chunks.reserve(of_chunk.size());
  for (auto& entry : of_chunk) chunks.push_back(&entry.second);
  // Each thread has one chunk open at a time.
  struct Opened {
    std::optional<Dictionary> dictionary;
    std::vector<std::pair<const pb::Shape*, const Sum*>> names;
  };
  return InOrder<Opened>(
      chunks.size(), chunks.size() < 16 ? 1 : view.threads(),
      [&](size_t chunk, Opened& opened) {
        Dictionary& dictionary = opened.dictionary.emplace(view.MakeDictionary());
        opened.names.clear();
        std::ranges::sort(*chunks[chunk], {}, &Sums::value_type::first);
        for (const auto* entry : *chunks[chunk]) {
          ASSIGN_OR_RETURN(const pb::Shape* shape,
                           dictionary.Find({entry->first.first, entry->first.second}));
          opened.names.emplace_back(shape, &entry->second);
        }
        return absl::OkStatus();
      },
      [&](Opened& opened) {
        for (const auto& [shape, sum] : opened.names)
          visit(*shape, sum->total, sum->launch ? &*sum->launch : nullptr);
        return absl::OkStatus();
      });
}

}  // namespace steptrace
