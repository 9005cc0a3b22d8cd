#include "analysis/wording.h"

#include <fmt/core.h>

#include <algorithm>

namespace steptrace {

std::string WholePercent(double share) { return fmt::format("{:.0f}%", 100 * share); }

std::string RanksInWords(std::vector<uint32_t> ranks) {
  constexpr int kMostRanges = 6;
  std::ranges::sort(ranks);
  std::string words = ranks.size() == 1 ? "rank" : "ranks";
  size_t at = 0;
  for (int ranges = 0; at < ranks.size() && ranges < kMostRanges; ++ranges) {
    const uint32_t first = ranks[at];
    while (++at < ranks.size() && ranks[at] == ranks[at - 1] + 1) continue;
    words += fmt::format("{} {}", ranges == 0 ? "" : ",", first);
    if (ranks[at - 1] != first) words += fmt::format("-{}", ranks[at - 1]);
  }
  return at < ranks.size() ? fmt::format("{} and {} more", words, ranks.size() - at) : words;
}

std::string_view CauseInWords(std::string_view cause) {
  if (cause == "input") return "waiting for input";
  if (cause == "copy") return "copies";
  if (cause == "gc") return "garbage collection";
  return cause == "host" ? "time on the host" : cause;
}

}  // namespace steptrace
