// Step time, where it goes, and the wait for input, over many steps and ranks.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <set>
#include <vector>

#include "analysis/host_sums.h"
#include "steptrace/v1/reports.pb.h"
#include "trace/ordered_map.h"
#include "trace/vocabulary.h"

namespace steptrace {

// Uses whole traced steps. Failing those, step time comes from logs, and all else from partial
// steps.
class StepStatistics {
 public:
  // `step` has its number as readers see it.
  void Add(uint32_t attempt, uint32_t rank, const pb::Step& step);

  // Sets the step time, the breakdown, the phases, throughput, `partial` and `capture_ns`.
  void Describe(pb::OverviewResponse& overview) const;
  // All but the stages.
  pb::InputResponse Input() const;

 private:
  enum Kind : uint8_t { kWhole, kPartial, kLogged, kKinds };
  struct Sums {
    bool any = false;
    pb::StepSource source = pb::STEP_SOURCE_UNSPECIFIED;
    // With how many steps each stands for.
    std::vector<std::pair<int64_t, uint64_t>> durations;
    // The slowest rank's, by attempt and step.
    OrderedMap<std::pair<uint32_t, int64_t>, int64_t> periods;
    std::set<std::pair<uint32_t, int64_t>> first_steps;
    // Once for each GPU with work.
    double gpu_step_ns = 0, gpu_period_ns = 0, compute_ns = 0, comm_ns = 0, copy_ns = 0,
           starved_ns = 0;
    pb::InputResponse input;
    HostSums host;
    std::map<uint32_t, HostSums> counting_ranks;
  };

  const Sums& Traced() const { return sums_[sums_[kWhole].any ? kWhole : kPartial]; }

  std::array<Sums, kKinds> sums_;
  int64_t capture_ns_ = 0;
  // By attempt and rank.
  std::map<std::pair<uint32_t, uint32_t>, int64_t> windowed_ns_;
};

}  // namespace steptrace
