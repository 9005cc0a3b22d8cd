// Chooses the steps whose events are kept under `--detail sampled`.
#pragma once

#include <algorithm>
#include <deque>
#include <vector>

#include "trace/vocabulary.h"

namespace steptrace {

class StepSampler {
 public:
  // It goes by the step's number, so that all ranks keep the same steps. An unusually slow one
  // takes a quarter longer than the median of the last 64. Give it each step, in order.
  bool Keeps(const pb::Step& step, uint32_t one_in) {
    std::vector<int64_t> sorted(periods_.begin(), periods_.end());
    const auto median = sorted.begin() + std::ssize(sorted) / 2;
    std::ranges::nth_element(sorted, median);
    periods_.push_back(TrainingNs(step));
    if (periods_.size() > 64) periods_.pop_front();
    return sorted.empty() || step.number() % one_in == 0 || periods_.back() > *median + *median / 4;
  }

 private:
  std::deque<int64_t> periods_;
};

}  // namespace steptrace
