#include "analysis/trends.h"

#include <algorithm>
#include <cmath>
#include <tuple>
#include <vector>

#include "trace/sorting.h"

namespace steptrace {
namespace {

constexpr size_t kFewestBefore = 2;
constexpr size_t kFewestAfter = 3;

// Single slow steps, and a warm-up, would pull a mean.
std::vector<double> Smoothed(std::span<const double> periods) {
  const size_t reach = periods.size() < 20 ? 1 : 2;
  std::vector<double> levels;
  for (size_t at = 0; at < periods.size(); ++at) {
    const size_t first = std::min(at - std::min(at, reach), periods.size() - 2 * reach - 1);
    levels.push_back(std::log(std::max(Median(periods.subspan(first, 2 * reach + 1)), 1.0)));
  }
  const size_t warm_up = std::min<size_t>(periods.size() / 5, 20);
  for (size_t at = warm_up; at-- > 0;) levels[at] = std::min(levels[at], levels[warm_up]);
  return levels;
}

double Deviation(std::span<const double> values, double median) {
  std::vector<double> distances;
  distances.reserve(values.size());
  for (const double value : values) distances.push_back(std::abs(value - median));
  return 1.4826 * Median(distances);
}

// Where the mean level rises most, or zero if it does nowhere.
size_t BestSplit(std::span<const double> levels) {
  double all = 0;
  for (const double level : levels) all += level;
  size_t split = 0;
  double best = 0, sum = 0;
  for (size_t at = 1; at + kFewestAfter <= levels.size(); ++at) {
    sum += levels[at - 1];
    const auto before = static_cast<double>(at), after = static_cast<double>(levels.size() - at);
    const double rise = ((all - sum) / after - sum / before) * std::sqrt(before * after);
    if (at >= kFewestBefore && rise > best) std::tie(best, split) = std::pair(rise, at);
  }
  return split;
}

// The very step of a shift near `split`, if that is one.
std::optional<size_t> ShiftNear(std::span<const double> periods, size_t split) {
  const size_t count = periods.size();
  const double before = Median(periods.first(split)), after = Median(periods.subspan(split));
  const double noise =
      std::max(Deviation(periods.first(split), before), Deviation(periods.subspan(split), after));
  const double error = noise * std::sqrt(1.0 / static_cast<double>(split) +
                                         1.0 / static_cast<double>(count - split));
  if (after < 1.1 * before || after - before < 5 * error) return std::nullopt;

  // The smoothing blurs the very step, so that is found among the periods as they are.
  const size_t first = std::max(split - std::min<size_t>(split, 4), kFewestBefore);
  const size_t last = std::min(split + 4, count - kFewestAfter);
  double misfit = 0, least = 0;
  split = first;
  for (size_t at = first; at < last; ++at) {
    misfit += std::clamp(periods[at], before, after) - (before + after) / 2;
    if (misfit < least) std::tie(least, split) = std::pair(misfit, at + 1);
  }
  return split;
}

}  // namespace

std::optional<size_t> FindSlowdown(std::span<const double> periods) {
  if (periods.size() < kFewestBefore + kFewestAfter) return std::nullopt;
  const std::vector<double> levels = Smoothed(periods);
  // The largest rise may be into a stretch that is over, and hide a later one.
  for (size_t from = 0, tries = 0; tries < 6; ++tries) {
    const size_t split = BestSplit(std::span(levels).subspan(from));
    if (split == 0) break;
    from += split;
    if (const std::optional<size_t> shift = ShiftNear(periods, from)) return shift;
  }
  return std::nullopt;
}

std::optional<std::pair<size_t, size_t>> FindSlowStretch(std::span<const double> periods) {
  const double slow = 1.2 * Median(periods);
  size_t end = 0;
  for (int64_t at = 0, score = 0, best = 4; at < std::ssize(periods); ++at) {
    score = std::max<int64_t>(score, 0) + (periods[at] >= slow ? 1 : -1);
    if (score > best) std::tie(best, end) = std::pair(score, at + 1);
  }
  const std::optional<size_t> first = FindSlowdown(periods.first(end));
  return first ? std::optional(std::pair(*first, end)) : std::nullopt;
}

std::optional<double> FindGrowth(std::span<const double> levels) {
  constexpr size_t kStretches = 4;
  const size_t length = levels.size() / (kStretches + 1);
  if (length < 4) return std::nullopt;
  // The first fifth is the warm-up.
  levels = levels.last(kStretches * length);
  std::vector<double> medians;
  medians.reserve(kStretches);
  for (size_t at = 0; at < kStretches; ++at)
    medians.push_back(Median(levels.subspan(at * length, length)));
  const double rise = (medians.back() - medians.front()) / (kStretches - 1);
  std::vector<double> rests;
  rests.reserve(levels.size());
  for (size_t at = 0; at < levels.size(); ++at)
    rests.push_back(levels[at] - rise * static_cast<double>(at) / static_cast<double>(length));
  if (rise * kStretches < 0.01 * medians.front() || rise <= Deviation(rests, Median(rests)))
    return std::nullopt;
  for (size_t at = 1; at < kStretches; ++at) {
    if (medians[at] - medians[at - 1] < rise / 4) return std::nullopt;
  }
  return rise / static_cast<double>(length);
}

}  // namespace steptrace
