// Calls and time by name, for each step of a capture.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "trace/dictionary.h"
#include "trace/event_table.h"
#include "trace/step_cutter.h"

namespace steptrace {

// One entry of a pb::NameTotals.
struct NameTotal {
  // An index among the names of the step details.
  uint32_t name = 0;
  int32_t gpu = 0;
  uint64_t calls = 0;
  uint64_t total_ns = 0;
  uint64_t nested_ns = 0;
  uint64_t device_ns = 0;
  uint64_t nested_device_ns = 0;

  void Add(const NameTotal& other) {
    calls += other.calls;
    total_ns += other.total_ns;
    nested_ns += other.nested_ns;
    device_ns += other.device_ns;
    nested_device_ns += other.nested_device_ns;
    if (other.device_ns > 0) gpu = other.gpu;
  }
};

// Whether the columns are parallel, and name only `names` names.
bool IsSound(const pb::NameTotals& totals, int names);

// The totals must be sound.
template <typename Visit>
void ForEachTotal(const pb::NameTotals& totals, Visit visit) {
  NameTotal total;
  const bool of_host = !totals.nested_ns().empty();
  for (int i = 0; i < totals.names_size(); ++i) {
    total.name += static_cast<uint32_t>(totals.names(i));
    total.calls = totals.calls(i);
    total.total_ns = totals.total_ns(i);
    if (of_host) {
      total.nested_ns = totals.nested_ns(i);
      total.device_ns = totals.device_ns(i);
      total.nested_device_ns = totals.nested_device_ns(i);
      total.gpu = totals.gpus(i);
    }
    visit(total);
  }
}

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
