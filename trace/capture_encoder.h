// Turns a whole capture into the batches that carry it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <functional>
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
  // If set, it gives each step its values and counts.
  std::function<void(pb::Step&)> add_readings;
  // Its file stops early, and may still be being written.
  bool unfinished = false;

  // A capture from a log has these and no events. Each list starts at the index beside it.
  std::vector<pb::Step> logged_steps;
  uint32_t first_logged_step = 0;
  std::vector<pb::Finding> findings;
  uint32_t first_finding = 0;
};

struct EncodeOptions {
  size_t events_per_block = 120'000;
  size_t steps_per_run = 64;
  size_t threads = 1;
};

// Some records of one capture.
struct CaptureRecords {
  pb::Capture capture;
  std::optional<pb::CaptureDetails> details;
  std::vector<pb::Chunk> chunks;
  std::vector<pb::StepRun> runs;
  // They are numbered from `first_finding`.
  std::vector<pb::Finding> findings;
  uint32_t first_finding = 0;
  std::vector<pb::Block> blocks;
};

// The batches of these two must be stored in order. Each holds under 1 MB, unless a single record
// is larger.
std::vector<pb::Batch> IntoBatches(const std::string& job, uint64_t id, CaptureRecords records);
std::vector<pb::Batch> EncodeCapture(CaptureDraft draft, const EncodeOptions& options = {});

}  // namespace steptrace
