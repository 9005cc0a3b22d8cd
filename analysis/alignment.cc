#include "analysis/alignment.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "trace/step_parts.h"

namespace steptrace {

void AddCollectiveEnds(uint32_t attempt, int64_t number, const pb::Step& step,
                       const pb::StepDetails::OfStep& details, CollectiveEnds& ends) {
  std::map<std::string, std::vector<int64_t>> unsequenced;
  // Unsigned, so that stored nonsense wraps.
  auto start_ns = static_cast<uint64_t>(step.start_ns());
  for (const pb::Collective& collective : details.collectives()) {
    start_ns += collective.start_delta_ns();
    if (!FinishesTogether(collective.kind())) continue;
    const int64_t end_ns = std::clamp(static_cast<int64_t>(start_ns + collective.duration_ns()),
                                      int64_t{0}, kTimeLimit);
    const std::string series =
        fmt::format("{} {} {}", attempt, collective.group(), collective.kind());
    if (collective.has_sequence()) {
      ends[fmt::format("{} #{}", series, collective.sequence())] = end_ns;
    } else {
      unsequenced[series].push_back(end_ns);
    }
  }
  // By their order in the step, which holds only between ranks that have equally many.
  for (const auto& [series, times] : unsequenced) {
    for (size_t at = 0; at < times.size(); ++at)
      ends[fmt::format("{} {} {}/{}", series, number, at, times.size())] = times[at];
  }
}

std::vector<std::optional<int64_t>> ClockShifts(std::span<const CollectiveEnds> ranks) {
  std::vector<std::optional<int64_t>> shifts(ranks.size());
  if (ranks.empty()) return shifts;
  shifts[0] = 0;
  CollectiveEnds known = ranks[0];
  for (bool progress = true; std::exchange(progress, false);) {
    for (size_t rank = 1; rank < ranks.size(); ++rank) {
      if (shifts[rank]) continue;
      std::vector<int64_t> differences;
      for (const auto& [key, end_ns] : ranks[rank]) {
        if (const auto match = known.find(key); match != known.end())
          differences.push_back(match->second - end_ns);
      }
      if (differences.empty()) continue;
      std::ranges::sort(differences);
      const int64_t shift = shifts[rank].emplace(differences[differences.size() / 2]);
      for (const auto& [key, end_ns] : ranks[rank])
        known.try_emplace(key, std::clamp(end_ns + shift, int64_t{0}, kTimeLimit));
      progress = true;
    }
  }
  return shifts;
}

}  // namespace steptrace
