// Quantities as people read them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace steptrace {

std::string HumanDuration(double ns);
inline std::string HumanDuration(int64_t ns) { return HumanDuration(static_cast<double>(ns)); }
std::string HumanBytes(uint64_t bytes);
// In UTC with nine decimals.
std::string Rfc3339(int64_t unix_ns);
// With commas between thousands.
std::string HumanCount(uint64_t count);
// "1 step", "2 steps".
std::string Counted(uint64_t count, std::string_view noun);

}  // namespace steptrace
