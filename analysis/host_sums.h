// Where the host's time went, and how much it got done, over some steps.
#pragma once

#include <array>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "trace/vocabulary.h"

namespace steptrace {

class HostSums {
 public:
  void AddPhases(const pb::Step& step);
  // With the steps of several ranks, the throughput is their mean.
  void AddCounts(const pb::Step& step);

  // Shares of the period, in the order of a step. Phases that never came are left out.
  std::vector<std::pair<std::string_view, double>> PhaseShares() const;
  // Each count, for a second of the period.
  std::map<std::string, double> Throughput() const;

 private:
  static constexpr std::array<std::string_view, 6> kPhases = {
      "forward", "backward", "optimizer", "gc", "checkpoint", "evaluation"};

  std::array<double, kPhases.size()> phase_ns_{};
  double phased_ns_ = 0;
  std::map<std::string, double> counts_;
  double counted_ns_ = 0;
};

}  // namespace steptrace
