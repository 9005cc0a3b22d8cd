#include "collector/index_ranges.h"

#include <algorithm>

namespace steptrace {

bool InsertIndex(uint32_t index, google::protobuf::RepeatedField<uint32_t>& ranges) {
  const auto next =
      static_cast<int>(std::upper_bound(ranges.begin(), ranges.end(), index) - ranges.begin());
  if (next % 2 == 1) return false;
  const bool joins_before = next > 0 && ranges[next - 1] == index;
  const bool joins_after = next < ranges.size() && ranges[next] == index + 1;
  if (joins_before && joins_after) {
    ranges.erase(ranges.begin() + next - 1, ranges.begin() + next + 1);
  } else if (joins_before) {
    ++ranges[next - 1];
  } else if (joins_after) {
    --ranges[next];
  } else {
    ranges.Add(index);
    ranges.Add(index + 1);
    std::rotate(ranges.begin() + next, ranges.end() - 2, ranges.end());
  }
  return true;
}

}  // namespace steptrace
