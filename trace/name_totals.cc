#include "trace/name_totals.h"

#include <utility>

namespace steptrace {

void AppendTotal(const NameTotal& total, bool of_host, uint32_t& previous,
                 pb::NameTotals& columns) {
  columns.add_names(static_cast<int32_t>(total.name - std::exchange(previous, total.name)));
  columns.add_calls(total.calls);
  columns.add_total_ns(static_cast<int64_t>(total.total_ns));
  if (!of_host) return;
  columns.add_nested_ns(static_cast<int64_t>(total.nested_ns));
  columns.add_device_ns(static_cast<int64_t>(total.device_ns));
  columns.add_nested_device_ns(static_cast<int64_t>(total.nested_device_ns));
  columns.add_gpus(total.gpu);
}

bool IsSound(const pb::NameTotals& totals, int names) {
  const int size = totals.names_size();
  const int host_size = totals.nested_ns().empty() ? 0 : size;
  bool sound = totals.calls_size() == size && totals.total_ns_size() == size &&
               totals.nested_ns_size() == host_size && totals.device_ns_size() == host_size &&
               totals.nested_device_ns_size() == host_size && totals.gpus_size() == host_size;
  uint32_t name = 0;
  for (const int32_t step : totals.names())
    sound = sound && (name += static_cast<uint32_t>(step)) < static_cast<uint32_t>(names);
  return sound;
}

}  // namespace steptrace
