// A set of record indexes, as ascending half-open ranges: begin, end, begin, end. Unlike a highest
// sequence number, it stays right when records arrive out of order.
#pragma once

#include <algorithm>
#include <cstdint>

#include "google/protobuf/repeated_field.h"

namespace steptrace {

// False if the set holds `index` already. `index` must be below 2^32 - 1.
bool InsertIndex(uint32_t index, google::protobuf::RepeatedField<uint32_t>& ranges);

// Inserts the `count` indexes from `first`, and calls `visit(begin, end)` for each stretch of them
// that is new, as positions from `first`.
template <typename Visit>
void InsertIndexes(uint32_t first, int count, google::protobuf::RepeatedField<uint32_t>& ranges,
                   Visit visit) {
  count = static_cast<int>(std::min<int64_t>(count, int64_t{UINT32_MAX} - first));
  for (int begin = 0, end = 0; begin < count; begin = ++end) {
    while (end < count && InsertIndex(first + end, ranges)) ++end;
    if (begin < end) visit(begin, end);
  }
}

}  // namespace steptrace
