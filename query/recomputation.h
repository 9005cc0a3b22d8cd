// Works a capture's figures out again from its stored events, with the code that agents use.
#pragma once

#include <map>
#include <set>
#include <string>
#include <tuple>

#include "storage/snapshot.h"
#include "trace/block_codec.h"

namespace steptrace {

// The calls and the time of each GPU kernel, copy, host op and runtime call, by category, name and
// role. Events and summaries must come to the same.
using NameSums =
    std::map<std::tuple<std::string, std::string, pb::Role>, std::pair<uint64_t, uint64_t>>;

void AddEvents(const BlockEvents& block, NameSums& sums);
absl::Status AddTotals(const pb::StepRun& run, const pb::StepDetails& details,
                       Dictionary& dictionary, NameSums& sums);

// Whether figures are worked out from events of this role.
bool BearsOnFigures(pb::Role role);

// Recomputes the GPU times and the phases of some steps of one capture, in time order, from its
// blocks of `devices`. Gives how many it could, since events may have expired, and adds the numbers
// of those that differ to `wrong`.
absl::StatusOr<uint64_t> RecomputeSteps(const Snapshot& store, const std::string& job,
                                        const pb::CaptureState& capture,
                                        const std::set<int32_t>& devices,
                                        std::span<const pb::Step> steps, Dictionary& dictionary,
                                        std::vector<int64_t>& wrong);

}  // namespace steptrace
