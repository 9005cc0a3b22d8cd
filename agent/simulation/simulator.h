// Makes up the events of a job, healthy or with a fault, for demos, tests and sizing.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agent/simulation/schedule.h"
#include "trace/capture_encoder.h"

namespace steptrace {

// By default each step has about 2,000 events: operators, launches, kernels with hundreds of long
// names on three streams, all-reduces and memory samples. Each host's clock is off by up to 20 ms.
// Nothing in them names the fault. Thread-safe.
class Simulator {
 public:
  explicit Simulator(SimulationOptions options);

  // Each rank's steps are divided among captures of a bounded size. Earlier steps come first.
  size_t captures() const { return (capture_starts_.size() - 1) * schedule_.options().ranks; }
  CaptureDraft MakeCapture(size_t index) const;

  // What an agent would tell of a job that hangs after its last step. Absent for any other.
  std::optional<pb::Heartbeat> LastHeartbeat() const;

 private:
  class RankWriter;

  uint64_t CaptureId(size_t index) const;

  const Schedule schedule_;
  std::vector<std::string> kernel_names_;
  // Places among the schedule's steps, and then its end.
  std::vector<size_t> capture_starts_;
};

}  // namespace steptrace
