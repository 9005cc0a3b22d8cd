// Chooses the steps whose events are kept under `--detail sampled`.
#pragma once

#include <deque>

#include "trace/sorting.h"
#include "trace/vocabulary.h"

namespace steptrace {

class StepSampler {
 public:
  // It goes by the step's number, so that all ranks keep the same steps. An unusually slow one
  // takes a quarter longer than the median of the last 64. Give it each step, in order.
  bool Keeps(const pb::Step& step, uint32_t one_in) {
    const double usual_ns = Median(periods_);
    periods_.push_back(TrainingNs(step));
    if (periods_.size() > 64) periods_.pop_front();
    return step.number() % one_in == 0 || static_cast<double>(periods_.back()) > 1.25 * usual_ns;
  }

 private:
  std::deque<int64_t> periods_;
};

}  // namespace steptrace
