// Makes up the events of a healthy data-parallel job, for demos, tests and sizing.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "trace/capture_encoder.h"

namespace steptrace {

struct SimulationOptions {
  std::string job = "simulated";
  uint32_t ranks = 4;
  uint32_t steps = 100;
  uint64_t seed = 1;
  // When the last step ends, in Unix time.
  int64_t end_ns = 0;
};

// Each step has about 2,000 events: operators, launches, kernels with hundreds of long names on
// three streams, all-reduces and memory samples. The events are a function of the options alone.
// Thread-safe.
class Simulator {
 public:
  explicit Simulator(SimulationOptions options);

  // Each rank's steps are divided among captures of a bounded size. Earlier steps come first.
  size_t captures() const;
  CaptureDraft MakeCapture(size_t index) const;

 private:
  class RankWriter;
  struct Kernel {
    uint32_t name;
    int64_t duration_ns;
  };

  const SimulationOptions options_;
  std::vector<std::string> kernel_names_;
  // One step's kernels, in order.
  std::vector<Kernel> kernels_;
  // The start of each step, and then the end of the last.
  std::vector<int64_t> step_starts_;
};

}  // namespace steptrace
