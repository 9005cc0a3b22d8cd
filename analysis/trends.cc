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
  for (const double value : values) distances.push_back(std::abs(value - median));
  return 1.4826 * Median(distances);
}

}  // namespace

std::optional<size_t> FindSlowdown(std::span<const double> periods) {
  const size_t count = periods.size();
  if (count < kFewestBefore + kFewestAfter) return std::nullopt;
  const std::vector<double> levels = Smoothed(periods);
  double all = 0;
  for (const double level : levels) all += level;
  size_t split = 0;
  double best = 0, sum = 0;
  for (size_t at = 1; at + kFewestAfter <= count; ++at) {
    sum += levels[at - 1];
    const auto before = static_cast<double>(at), after = static_cast<double>(count - at);
    const double rise = ((all - sum) / after - sum / before) * std::sqrt(before * after);
    if (at >= kFewestBefore && rise > best) std::tie(best, split) = std::pair(rise, at);
  }
  if (split == 0) return std::nullopt;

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

std::optional<double> FindGrowth(std::span<const double> levels) {
  constexpr size_t kStretches = 4;
  const size_t length = levels.size() / (kStretches + 1);
  if (length < 4) return std::nullopt;
  // The first fifth is the warm-up.
  levels = levels.last(kStretches * length);
  std::vector<double> medians;
  for (size_t at = 0; at < kStretches; ++at)
    medians.push_back(Median(levels.subspan(at * length, length)));
  const double rise = (medians.back() - medians.front()) / (kStretches - 1);
  std::vector<double> rests;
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
