#include "trace/subtotals.h"

#include "trace/compression.h"
#include "trace/dictionary.h"

namespace steptrace {
namespace {

// One is due at the first of these.
constexpr size_t kMostRuns = 64;
constexpr size_t kMostSteps = 4096;
constexpr size_t kMostNames = 100'000;
// It is made only of this many steps, and if each of its names stands for this many entries.
constexpr size_t kLeastSteps = 16;
constexpr size_t kLeastGain = 4;

}  // namespace

void Subtotaler::Add(pb::StepRun& run, const pb::StepDetails& details) {
  const pb::StepRun& sums = subtotal_.sums();
  if (runs_ > 0 && (run.steps().empty() || run.index() != sums.index() + 1 ||
                    run.start_ns() < subtotal_.last_start_ns() ||
                    IsWindow(run.steps(0)) != IsWindow(sums.steps(0))))
    *this = {};
  if (run.steps().empty()) return;
  Gather(run, details);
  if (runs_ >= kMostRuns || steps_ >= kMostSteps || places_.size() >= kMostNames) Close(run);
}

void Subtotaler::Close(pb::StepRun& last) {
  if (steps_ >= kLeastSteps && last.index() == subtotal_.sums().index() && entries_ > 0 &&
      entries_ >= kLeastGain * places_.size()) {
    pb::StepRun& sums = *subtotal_.mutable_sums();
    sums.set_details(Compress(Details().SerializeAsString()));
    sums.set_checksum(Hash(sums.details()));
    last.mutable_subtotal()->Swap(&subtotal_);
  }
  *this = {};
}

void Subtotaler::Gather(const pb::StepRun& run, const pb::StepDetails& details) {
  pb::StepRun& sums = *subtotal_.mutable_sums();
  if (runs_++ == 0) {
    subtotal_.set_first_run(run.index());
    sums.set_start_ns(run.start_ns());
    pb::Step& first = *sums.add_steps();
    first.set_number(run.steps(0).number());
    first.set_start_ns(run.steps(0).start_ns());
    first.set_source(run.steps(0).source());
    *sums.add_steps() = first;
  }
  sums.set_index(run.index());
  subtotal_.set_last_start_ns(run.start_ns());
  pb::Step& lowest = *sums.mutable_steps(0);
  pb::Step& highest = *sums.mutable_steps(1);
  for (const pb::Step& step : run.steps()) {
    lowest.set_number(std::min(lowest.number(), step.number()));
    lowest.set_start_ns(std::min(lowest.start_ns(), step.start_ns()));
    highest.set_number(std::max(highest.number(), step.number()));
    highest.set_start_ns(std::max(highest.start_ns(), step.start_ns()));
  }
  steps_ += run.steps_size();

  std::vector<uint32_t> names;
  for (int name = 0; name < details.name_shapes_size(); ++name) {
    const uint64_t chunk = run.chunks(static_cast<int>(details.name_chunks(name)));
    const auto [place, is_new] =
        places_.try_emplace({chunk, details.name_shapes(name)}, places_.size());
    names.push_back(place->second);
    if (!is_new) continue;
    names_.add_name_chunks(ListChunk(chunk, *sums.mutable_chunks()));
    names_.add_name_shapes(details.name_shapes(name));
  }
  Gather(details.outside_steps(), names, outside_steps_);
  for (const pb::StepDetails::OfStep& step : details.steps()) Gather(step, names, of_steps_);
  for (int at = 0; at < details.launches_size(); ++at) {
    const pb::Launch& launch = details.launches(at);
    pb::Launch& longest =
        launches_.try_emplace(names[details.launch_names(at)], launch).first->second;
    if (launch.duration_ns() > longest.duration_ns()) longest = launch;
  }
}

void Subtotaler::Gather(const pb::StepDetails::OfStep& step, std::span<const uint32_t> names,
                        Lists& lists) {
  const std::array columns = {&step.totals(), &step.host_totals(), &step.unlaunched_totals()};
  for (size_t at = 0; at < lists.size(); ++at) {
    if (columns[at]->names().empty()) continue;
    lists[at].resize(places_.size());
    entries_ += columns[at]->names_size();
    ForEachTotal(*columns[at],
                 [&](const NameTotal& total) { lists[at][names[total.name]].Add(total); });
  }
}

pb::StepDetails Subtotaler::Details() const {
  const auto write = [](const Lists& lists, pb::StepDetails::OfStep& step) {
    const std::array columns = {step.mutable_totals(), step.mutable_host_totals(),
                                step.mutable_unlaunched_totals()};
    for (size_t at = 0; at < lists.size(); ++at) {
      uint32_t previous = 0;
      for (uint32_t name = 0; name < lists[at].size(); ++name) {
        NameTotal total = lists[at][name];
        total.name = name;
        if (total.calls > 0)
          AppendTotal(total, columns[at] == &step.host_totals(), previous, *columns[at]);
      }
    }
  };
  pb::StepDetails details = names_;
  write(outside_steps_, *details.mutable_outside_steps());
  write(of_steps_, *details.add_steps());
  details.add_steps();
  for (const auto& [name, launch] : launches_) {
    details.add_launch_names(name);
    *details.add_launches() = launch;
  }
  return details;
}

}  // namespace steptrace
