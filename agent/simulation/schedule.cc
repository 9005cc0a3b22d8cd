#include "agent/simulation/schedule.h"

#include <cmath>

namespace steptrace {
namespace {

constexpr int64_t kComputeNs = 220 * kMillisecond;
constexpr int64_t kLoadNs = 4 * kMillisecond;
constexpr int64_t kTransferNs = 8 * kMillisecond;
constexpr int64_t kRestartNs = 60 * kSecond;
// A restart goes back to a checkpoint this many steps before.
constexpr uint32_t kLostSteps = 10;

}  // namespace

Schedule::Schedule(SimulationOptions options) : options_(std::move(options)) {
  // Most kernels are short, and a few take most of the time.
  std::vector<double> ends;
  ends.reserve(options_.kernels);
  for (uint32_t at = 0; at < options_.kernels; ++at)
    ends.push_back((at > 0 ? ends.back() : 0) + 1 + 35 * std::pow(Chance(at, 0, 0), 3));
  const uint32_t each_bucket = std::max(options_.kernels * 2 / 25, 2U);
  for (uint32_t at = 0; at < options_.kernels; ++at) {
    const uint32_t left = options_.kernels - 1 - at;
    kernels_.push_back({at % kKernelNames, Scaled(kComputeNs, ends[at] / ends.back()),
                        left % each_bucket == 0 && left < 8 * each_bucket &&
                            (left == 0 || 3 * at > options_.kernels)});
    buckets_ += kernels_.back().ends_bucket;
  }
  cost_ns_ = Scaled(kLoadNs + kCopyNs + kComputeNs + kTransferNs,
                    options_.fault_cost * (1 + 3 * options_.noise) + 3 * options_.noise);

  const bool restarts = options_.fault == Fault::kRestart;
  for (uint32_t number = 1, attempt = 1; number <= options_.steps; ++number) {
    if (restarts && attempt == 1 && number == std::max(options_.fault_step, 2U)) {
      number -= std::min(kLostSteps, number - 1);
      attempt = 2;
    }
    Plan(steps_.emplace_back(Step{attempt, number}));
  }
  int64_t end_ns = options_.end_ns;
  for (size_t at = steps_.size(); at-- > 0;) {
    end_ns = steps_[at].start_ns = end_ns - steps_[at].length_ns;
    if (at > 0 && steps_[at - 1].attempt != steps_[at].attempt) end_ns -= kRestartNs;
  }
}

double Schedule::Chance(uint64_t a, uint64_t b, uint64_t c) const {
  const std::array<uint64_t, 4> key = {options_.seed, a, b, c};
  return static_cast<double>(Hash({reinterpret_cast<const char*>(key.data()), sizeof key}) >> 11) *
         0x1p-53;
}

Schedule::Pace Schedule::PaceOf(uint32_t rank, const Step& step) const {
  const uint64_t turn = uint64_t{step.attempt} << 32 | step.number;
  const double drift =
      2 * (Chance(rank, turn, 1) + Chance(rank, turn, 2) + Chance(rank, turn, 3) - 1.5) +
      2 * Chance(rank, 0, 4) - 1;
  Pace pace = {
      0, Scaled(kLoadNs, 1 + std::min(20 * options_.noise, 0.9) * (2 * Chance(rank, turn, 5) - 1)),
      0, std::max(1 + options_.noise * drift, 0.5)};
  const bool at_fault = rank == options_.fault_rank;
  if ((Holds(Fault::kGpu, step) && at_fault) ||
      (Holds(Fault::kStage, step) && StageOf(rank) == StageOf(options_.fault_rank)))
    pace.slowness += static_cast<double>(cost_ns_) / kComputeNs;
  if (Holds(Fault::kInput, step) && at_fault) pace.load_ns += cost_ns_;
  if (Holds(Fault::kGc, step) && at_fault && (step.number - options_.fault_step) % 5 != 4)
    pace.gc_ns = cost_ns_ * 5 / 4;
  pace.lead_ns = pace.gc_ns + pace.load_ns + kCopyNs + 100 * kMicrosecond;
  return pace;
}

void Schedule::Plan(Step& step) const {
  std::vector<int64_t> bucket_ends;
  for (const Kernel& kernel : kernels_) {
    if (kernel.ends_bucket) bucket_ends.push_back(kernel.end_ns);
  }
  step.reduced_ns.resize(options_.stages * buckets_);
  for (uint32_t rank = 0; rank < options_.ranks; ++rank) {
    const Pace pace = PaceOf(rank, step);
    for (size_t bucket = 0; bucket < buckets_; ++bucket) {
      int64_t& joined_ns = step.reduced_ns[StageOf(rank) * buckets_ + bucket];
      joined_ns = std::max(joined_ns, pace.At(bucket_ends[bucket]));
    }
  }
  for (size_t at = 0; at < step.reduced_ns.size(); ++at) {
    const bool last = at % buckets_ == buckets_ - 1;
    const int64_t transfer_ns =
        Scaled(kTransferNs, 1 + 10 * options_.noise * Chance(at, step.number, 6)) +
        (last && Holds(Fault::kLink, step) ? cost_ns_ : 0);
    step.reduced_ns[at] =
        std::max(step.reduced_ns[at], at % buckets_ > 0 ? step.reduced_ns[at - 1] : 0) +
        transfer_ns;
    step.length_ns = std::max(step.length_ns, step.reduced_ns[at] + kMillisecond);
  }
}

}  // namespace steptrace
