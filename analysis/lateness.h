// Finds the ranks that the others wait for. The slow rank is the one that waits least.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "steptrace/v1/diagnosis.pb.h"
#include "trace/step_parts.h"

namespace steptrace {

// A rank of a job, and its place among the job's members.
struct Member {
  uint32_t rank = 0;
  std::string host;
  int32_t device = kHost;
  // Only the members of one stage of a pipeline do the same work.
  uint32_t stage = 0;
};

// All ranks of one step.
struct StepOfRanks {
  struct Row {
    uint32_t member;
    Parts parts;
  };
  uint32_t attempt = 1;
  int64_t number = 0;
  std::vector<Row> rows;
};

// Of the eighth of the rows that wait most. Not the median: half the ranks may be slow.
Parts MostWaiting(std::vector<const Parts*>& rows);

// The steps are in order, and each stands for `weight` of the job's. `missing_ranks` have no rows.
// Sets all but the transfers.
pb::StragglersResponse FindStragglers(std::span<const Member> members,
                                      std::span<const StepOfRanks> steps, double weight,
                                      uint32_t missing_ranks);

}  // namespace steptrace
