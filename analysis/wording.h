// The phrases that verdicts share.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "trace/quantities.h"

namespace steptrace {

std::string WholePercent(double share);
// "rank 3", or "ranks 0-7, 12 and 40 more".
std::string RanksInWords(std::vector<uint32_t> ranks);
// It follows "from".
std::string_view CauseInWords(std::string_view cause);

}  // namespace steptrace
