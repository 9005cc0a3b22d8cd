// The page that a spike on a dashboard leads to.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "storage/snapshot.h"

namespace steptrace {

struct Moment {
  std::string job;
  // In Unix time. Absent for the job's latest steps.
  std::optional<int64_t> end_ns;
  int64_t span_ns;
  // The address of Perfetto's UI.
  std::string perfetto;
  // The attempt and number of a listed step to explain, in place of the slowest.
  std::optional<std::pair<int64_t, int64_t>> chosen;
};

// The slowest steps of the moment, and what held up one of them.
absl::StatusOr<std::string> ShowMoment(const Snapshot& store, Moment moment);

}  // namespace steptrace
