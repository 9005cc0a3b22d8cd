// When everything happens in a made-up job. Collectives end when the last rank has joined them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "trace/vocabulary.h"

namespace steptrace {

enum class Fault { kNone, kGpu, kInput, kLink, kGc, kStage, kLeak, kHang, kRestart };

struct SimulationOptions {
  std::string job = "simulated";
  uint32_t ranks = 4;
  uint32_t steps = 100;
  uint64_t seed = 1;
  // When the last step ends, in Unix time.
  int64_t end_ns = 0;
  // In each step of each rank. With fewer, each takes longer.
  uint32_t kernels = 560;
  // Of a pipeline. Each has an equal share of the ranks.
  uint32_t stages = 1;
  // The standard deviation of a rank's speed from step to step, and about that between ranks.
  double noise = 0.005;

  Fault fault = Fault::kNone;
  uint32_t fault_rank = 0;
  uint32_t fault_step = 1;
  // What it adds to a step, as a share of a healthy one.
  double fault_cost = 0.3;
};

// It is a function of the options alone.
class Schedule {
 public:
  struct Kernel {
    uint32_t name;
    // From the start of the first, at the usual speed.
    int64_t end_ns;
    // An all-reduce can start when it ends.
    bool ends_bucket;
  };
  // What one rank does in one step before its first kernel, and how slowly it then computes.
  struct Pace {
    int64_t gc_ns;
    int64_t load_ns;
    int64_t lead_ns;
    double slowness;

    int64_t At(int64_t usual_ns) const {
      return lead_ns + static_cast<int64_t>(static_cast<double>(usual_ns) * slowness);
    }
  };
  struct Step {
    uint32_t attempt;
    uint32_t number;
    int64_t start_ns;
    int64_t length_ns;
    // By stage and then bucket, from the step's start.
    std::vector<int64_t> reduced_ns;
  };

  static constexpr uint32_t kKernelNames = 280;
  static constexpr int64_t kCopyNs = 2 * kMillisecond;

  explicit Schedule(SimulationOptions options);

  const SimulationOptions& options() const { return options_; }
  const std::vector<Kernel>& kernels() const { return kernels_; }
  const std::vector<Step>& steps() const { return steps_; }
  size_t buckets() const { return buckets_; }
  uint32_t StageOf(uint32_t rank) const {
    return static_cast<uint32_t>(uint64_t{rank} * options_.stages / options_.ranks);
  }
  Pace PaceOf(uint32_t rank, const Step& step) const;
  // From 0 to 1, and the same for the same numbers.
  double Chance(uint64_t a, uint64_t b, uint64_t c) const;

 private:
  void Plan(Step& step) const;
  bool Holds(Fault fault, const Step& step) const {
    return options_.fault == fault && step.number >= options_.fault_step;
  }

  const SimulationOptions options_;
  std::vector<Kernel> kernels_;
  size_t buckets_ = 0;
  // What the fault adds to a step.
  int64_t cost_ns_ = 0;
  std::vector<Step> steps_;
};

inline int64_t Scaled(int64_t ns, double factor) {
  return static_cast<int64_t>(static_cast<double>(ns) * factor);
}

}  // namespace steptrace
