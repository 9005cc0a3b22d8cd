// The bulky part of step summaries: totals by name, and collectives.
#pragma once

#include <span>
#include <vector>

#include "trace/dictionary.h"
#include "trace/event_table.h"
#include "trace/step_cutter.h"
#include "trace/step_summarizer.h"
#include "trace/subtotals.h"

namespace steptrace {

struct RunPacking {
  size_t most_steps;
  uint32_t first_index = 0;
  // If set, it is given each run.
  Subtotaler* subtotaler = nullptr;
};

// Packs the summaries, with their details, into at least one run. `refs` gives the place of each of
// the table's shapes in the dictionary.
std::vector<pb::StepRun> PackStepRuns(const EventTable& table, const Cut& cut, Summaries summaries,
                                      std::span<const ShapeRef> refs, const RunPacking& packing);

void AddToGroup(const std::string& name, bool point_to_point, double bytes,
                google::protobuf::RepeatedPtrField<pb::Group>& groups);

}  // namespace steptrace
