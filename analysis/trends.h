// Where a series of steps got slower, and whether a level keeps rising.
#pragma once

#include <optional>
#include <span>
#include <utility>

namespace steptrace {

// The first of the periods from which on they are 10% longer or more, beyond what their noise
// explains. It takes two steps before, and three after. Slow first steps are no shift.
std::optional<size_t> FindSlowdown(std::span<const double> periods);

// The start and end of the longest stretch, of five or more, that is 20% slower than the median.
std::optional<std::pair<size_t, size_t>> FindSlowStretch(std::span<const double> periods);

// How much the levels rise from one to the next, if they rise all along, by 1% or more in all. A
// level that rose early and then stayed is no growth.
std::optional<double> FindGrowth(std::span<const double> levels);

}  // namespace steptrace
