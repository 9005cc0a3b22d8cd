// Property tests. RapidCheck prints its seed, and RC_PARAMS="seed=N" repeats a run.
#pragma once

#include <gtest/gtest.h>
#include <rapidcheck.h>
#include <rapidcheck/gtest.h>

#include <cstdint>

namespace steptrace {

// From `low` to `high`, both included, whatever RapidCheck's current size.
inline int64_t Pick(int64_t low, int64_t high) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(low, high + 1));
}

inline bool OneIn(int64_t chances) { return Pick(1, chances) == chances; }

}  // namespace steptrace
