#include "query/totals.h"

#include <algorithm>

#include "trace/status.h"
#include "trace/step_details.h"
#include "trace/text.h"

namespace steptrace {
namespace {

struct Sum {
  NameTotal total;
  std::optional<pb::Launch> launch;
};

// By chunk and index, so that names are looked up only once, at the end.
using Sums = absl::flat_hash_map<std::pair<uint64_t, uint32_t>, Sum>;

absl::Status AddRun(const JobView& view, TotalsOf which, const Roster::Entry& capture,
                    const pb::StepRun& run, Sums& sums) {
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
    if (view.Passes(capture, run.steps(position))) add(details.steps(position));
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
    if (of_name[name].calls == 0) continue;
    std::optional<pb::Launch>& longest = sum_of(name).launch;
    if (!longest || details.launches(at).duration_ns() > longest->duration_ns())
      longest = details.launches(at);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ForEachName(const JobView& view, TotalsOf which, TotalVisitor visit) {
  Sums sums;
  RETURN_IF_ERROR(view.ForEachRun([&](const Roster::Entry& capture, const pb::StepRun& run) {
    return capture.state.capture().logged() ? absl::OkStatus()
                                            : AddRun(view, which, capture, run, sums);
  }));
  // In the order of their chunks, so that only one chunk need be open at a time.
  std::vector<const Sums::value_type*> by_chunk;
  by_chunk.reserve(sums.size());
  for (const auto& entry : sums) by_chunk.push_back(&entry);
  std::ranges::sort(by_chunk, {}, &Sums::value_type::first);
  Dictionary dictionary = view.MakeDictionary();
  uint64_t open_chunk = 0;
  for (const auto* entry : by_chunk) {
    const auto& [ref, sum] = *entry;
    if (std::exchange(open_chunk, ref.first) != ref.first) dictionary = view.MakeDictionary();
    ASSIGN_OR_RETURN(const pb::Shape* shape, dictionary.Find({ref.first, ref.second}));
    visit(*shape, sum.total, sum.launch ? &*sum.launch : nullptr);
  }
  return absl::OkStatus();
}

bool IsSimulated(const JobView& view) {
  return std::ranges::any_of(view.Captures(), [](const Roster::Entry* capture) {
    return capture->state.capture().simulated();
  });
}

}  // namespace steptrace
