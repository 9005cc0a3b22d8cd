// A rank's period, divided into what it waited for others and what it did itself.
#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "trace/vocabulary.h"

namespace steptrace {

enum Part : uint8_t { kWait, kInput, kCompute, kCopy, kGc, kHostPart, kParts };
inline constexpr std::array<std::string_view, kParts> kPartNames = {
    "communication", "input", "compute", "copy", "gc", "host"};

// Nanoseconds, which add up to TrainingNs.
using Parts = std::array<double, kParts>;

inline double Sum(const Parts& parts) {
  double sum = 0;
  for (const double part : parts) sum += part;
  return sum;
}

inline double OwnNs(const Parts& parts) { return Sum(parts) - parts[kWait]; }

// Absent for a row that is not a step, or has a GPU whose work was not traced: there the host's
// times say little. The parts of several GPUs are their means.
std::optional<Parts> PartsOf(const pb::Step& step);

// In the other collectives, some ranks are done before the rest.
inline bool FinishesTogether(std::string_view kind) {
  kind.remove_prefix(kind.starts_with("nccl") ? 4 : 0);
  return kind.starts_with("all") || kind.starts_with("reducescatter") || kind == "barrier";
}

}  // namespace steptrace
