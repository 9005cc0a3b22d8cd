// The formats that events are exported in.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "analysis/roster.h"
#include "trace/block_codec.h"

namespace steptrace {

// Captures that go into an export as one process: they share process ids and a clock.
struct ExportPart {
  std::vector<const Roster::Entry*> captures;
  // Of the first.
  pb::CaptureDetails details;
  // Added to its times.
  int64_t shift_ns = 0;
};

// Appends text to the string that it was made with, which its owner may empty between calls.
class ExportWriter {
 public:
  virtual ~ExportWriter() = default;

  // `wanted` is parallel to the block's events.
  virtual void Add(size_t part, const BlockEvents& block, const std::vector<bool>& wanted) = 0;
  virtual void Finish() = 0;
};

// The parts must outlive the writer.
std::unique_ptr<ExportWriter> MakeChromeWriter(std::span<const ExportPart> parts, std::string& out);
// It holds all spans in memory, because the format groups them.
std::unique_ptr<ExportWriter> MakeChartWriter(std::span<const ExportPart> parts, std::string& out);

// "rank 3: ", to put before the names of a part's processes. Empty if it is the only part.
std::string LabelOf(std::span<const ExportPart> parts, size_t part);

}  // namespace steptrace
