// Works out the calls and time by name of each step of a capture.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "trace/dictionary.h"
#include "trace/event_table.h"
#include "trace/name_totals.h"
#include "trace/step_cutter.h"

namespace steptrace {

// Adds up a whole capture, and then writes the totals into one run of steps after another.
class TotalsWriter {
 public:
  // `refs` gives the place of each of the table's shapes in the dictionary.
  TotalsWriter(const EventTable& table, const Cut& cut, std::span<const ShapeRef> refs);

  // `step` may be kNoStep. Returns the number of entries written.
  size_t Write(int32_t step, pb::StepRun& run, pb::StepDetails& details,
               pb::StepDetails::OfStep& out);

  // Adds the launches, and starts a new list of names.
  void CloseRun(pb::StepDetails& details);

 private:
  // Until they are written, totals are named by a shape that bears their name.
  using Totals = std::vector<NameTotal>;
  struct OfStep {
    Totals work, unlaunched, host;
    std::vector<const Row*> longest_kernels;
  };
  class Adder;

  uint32_t NameOf(ShapeId bearer, pb::StepRun& run, pb::StepDetails& details);

  const EventTable& table_;
  std::span<const ShapeRef> refs_;
  std::vector<ShapeId> bearers_;
  // The first is of no step.
  std::vector<OfStep> steps_;
  absl::flat_hash_map<ShapeId, uint32_t> names_;
  std::map<uint32_t, const Row*> longest_;
};

}  // namespace steptrace
