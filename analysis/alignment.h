// Matches the clocks of ranks by the collectives that they finish together.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "trace/vocabulary.h"

namespace steptrace {

// When each of one rank's collectives ended, by a key that is the same on the other ranks.
using CollectiveEnds = absl::flat_hash_map<std::string, int64_t>;

// `number` is the step's as readers see it.
void AddCollectiveEnds(uint32_t attempt, int64_t number, const pb::Step& step,
                       const pb::StepDetails::OfStep& details, CollectiveEnds& ends);

// What to add to each rank's times to put them on the first rank's clock. Absent for a rank that
// shares no collective with the first, directly or through others.
std::vector<std::optional<int64_t>> ClockShifts(std::span<const CollectiveEnds> ranks);

}  // namespace steptrace
