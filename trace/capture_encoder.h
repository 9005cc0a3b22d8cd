// Turns a whole capture into the batches that carry it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "trace/event_table.h"

namespace steptrace {

// A capture in memory.
struct CaptureDraft {
  std::string job;
  uint64_t id = 0;
  // Its times, size, flaws and `numbered` are filled in by EncodeCapture.
  pb::Capture capture;
  pb::CaptureDetails details;
  // Settled.
  EventTable table;
  // For a capture whose one step has no number of its own.
  std::optional<int64_t> step_number;
};

struct EncodeOptions {
  size_t events_per_block = 120'000;
  size_t steps_per_run = 64;
};

// The batches must be stored in order. Each holds under 1 MB, unless a single record is larger.
std::vector<pb::Batch> EncodeCapture(CaptureDraft draft, const EncodeOptions& options = {});

}  // namespace steptrace
