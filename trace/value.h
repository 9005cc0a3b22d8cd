// The value of an event's field, in eight bytes.
#pragma once

#include <cstdint>
#include <limits>

namespace steptrace {

// An integer as it is, or the index of a piece of JSON text: a string, a fraction, a list. The
// lowest 2^32 integers stand for texts, so the difference between two texts is as small as that
// between two integers. An integer that low is itself kept as text.
using Value = int64_t;

inline constexpr Value kFirstText = std::numeric_limits<int64_t>::min();

inline bool IsText(Value value) { return value < kFirstText + (int64_t{1} << 32); }
inline Value TextValue(uint32_t index) { return kFirstText + index; }
inline uint32_t TextIndex(Value value) { return static_cast<uint32_t>(value); }

}  // namespace steptrace
