// A set of record indexes, as ascending half-open ranges: begin, end, begin, end. Unlike a highest
// sequence number, it stays right when records arrive out of order.
#pragma once

#include <cstdint>

#include "google/protobuf/repeated_field.h"

namespace steptrace {

// False if the set holds `index` already. `index` must be below 2^32 - 1.
bool InsertIndex(uint32_t index, google::protobuf::RepeatedField<uint32_t>& ranges);

}  // namespace steptrace
