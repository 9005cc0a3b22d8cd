#include "analysis/host_sums.h"

namespace steptrace {

void HostSums::AddPhases(const pb::Step& step) {
  if (!step.has_phases()) return;
  const pb::Phases& phases = step.phases();
  const std::array ns = {phases.forward_ns(), phases.backward_ns(),   phases.optimizer_ns(),
                         phases.gc_ns(),      phases.checkpoint_ns(), phases.evaluation_ns()};
  for (size_t at = 0; at < ns.size(); ++at) phase_ns_[at] += static_cast<double>(ns[at]);
  phased_ns_ += static_cast<double>(PeriodNs(step));
}

void HostSums::AddCounts(const pb::Step& step) {
  for (const pb::Reading& count : step.counts()) counts_[count.name()] += count.value();
  counted_ns_ += static_cast<double>(PeriodNs(step));
}

std::vector<std::pair<std::string_view, double>> HostSums::PhaseShares() const {
  std::vector<std::pair<std::string_view, double>> shares;
  for (size_t at = 0; at < kPhases.size(); ++at) {
    if (phase_ns_[at] > 0) shares.emplace_back(kPhases[at], phase_ns_[at] / phased_ns_);
  }
  return shares;
}

std::map<std::string, double> HostSums::Throughput() const {
  std::map<std::string, double> rates;
  if (counted_ns_ == 0) return rates;
  for (const auto& [name, sum] : counts_) rates[name] = sum * kSecond / counted_ns_;
  return rates;
}

}  // namespace steptrace
