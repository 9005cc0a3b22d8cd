// The bulky part of step summaries: totals by name, and collectives.
#pragma once

#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "trace/dictionary.h"
#include "trace/event_table.h"
#include "trace/step_cutter.h"
#include "trace/step_summarizer.h"

namespace steptrace {

// Packs the summaries, with their details, into runs of at most `steps_per_run`. `refs` gives the
// place of each of the table's shapes in the dictionary.
std::vector<pb::StepRun> PackStepRuns(const EventTable& table, const Cut& cut, Summaries summaries,
                                      std::span<const ShapeRef> refs, size_t steps_per_run);

void AddToGroup(const std::string& name, bool point_to_point, double bytes,
                google::protobuf::RepeatedPtrField<pb::Group>& groups);

// What can be checked without opening the details: the checksum, and that the figures can be true.
absl::Status CheckStepRun(const pb::StepRun& run);

// Safe on any bytes. Every index in the result is in range.
absl::StatusOr<pb::StepDetails> OpenDetails(const pb::StepRun& run);

}  // namespace steptrace
