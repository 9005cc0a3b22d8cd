// Calls and time by name, as they are stored.
#pragma once

#include <cstdint>

#include "trace/vocabulary.h"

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

// `previous` is the name of the last entry, or zero.
void AppendTotal(const NameTotal& total, bool of_host, uint32_t& previous, pb::NameTotals& columns);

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

}  // namespace steptrace
