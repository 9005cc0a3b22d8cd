// What a batch must be like, whatever the store holds. docs/limits.md lists the limits.
#pragma once

#include <cstdint>

#include "absl/status/status.h"
#include "trace/vocabulary.h"

namespace steptrace {

struct Limits {
  uint32_t jobs = 100'000;
  // In one job. It may have eight times as many captures.
  uint32_t ranks = 131'072;
};

// Of one capture.
inline constexpr int kMostDevices = 256;

absl::Status CheckBatch(const pb::Batch& batch, const Limits& limits);

// Whether it can be kept, and shown in labels.
bool IsSound(const pb::Heartbeat& heartbeat);

}  // namespace steptrace
