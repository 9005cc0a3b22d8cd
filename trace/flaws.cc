#include "trace/flaws.h"

#include <algorithm>
#include <array>

namespace steptrace {
namespace {

constexpr auto kFlaws = std::to_array<FlawInfo>({
    {pb::FLAW_EVENT_REPAIRED, "event_repaired", false,
     "an event was not valid JSON, and was repaired"},
    {pb::FLAW_HEADER_REPAIRED, "header_repaired", false,
     "a value outside the events was not valid JSON, and was repaired"},
    {pb::FLAW_EVENT_UNREADABLE, "event_unreadable", true,
     "an event was damaged beyond repair, and was dropped"},
    {pb::FLAW_EVENT_UNTIMED, "event_untimed", true, "an event had no usable time, and was dropped"},
    {pb::FLAW_FILE_CUT, "file_cut", true, "the file ends before the trace does"},
    {pb::FLAW_DEVICE_TRACE_ENDED, "device_trace_ended", true,
     "device tracing ended while the host went on dispatching"},
    {pb::FLAW_PROFILER_STUB, "profiler_stub", true,
     "the step is the stub that the profiler leaves when it stops"},
    {pb::FLAW_FILE_FAILED, "file_failed", true, "an agent could not read a file"},
    {pb::FLAW_BATCH_SET_ASIDE, "batch_set_aside", true,
     "an agent set aside a batch that was damaged or refused"},
});

constexpr FlawInfo kUnknown = {pb::FLAW_UNSPECIFIED, "unknown", true,
                               "a flaw that this release does not know"};

}  // namespace

std::span<const FlawInfo> AllFlaws() { return kFlaws; }

const FlawInfo& Describe(pb::Flaw flaw) {
  const auto* found = std::ranges::find(kFlaws, flaw, &FlawInfo::flaw);
  return found == kFlaws.end() ? kUnknown : *found;
}

void AddFlaw(pb::Flaw flaw, uint64_t count, FlawCounts& counts) {
  if (count == 0) return;
  for (pb::FlawCount& entry : counts) {
    if (entry.flaw() == flaw) return entry.set_count(entry.count() + count);
  }
  pb::FlawCount& entry = *counts.Add();
  entry.set_flaw(flaw);
  entry.set_count(count);
}

void AddFlaws(const FlawCounts& more, FlawCounts& counts) {
  for (const pb::FlawCount& entry : more) AddFlaw(entry.flaw(), entry.count(), counts);
}

uint64_t CountOf(pb::Flaw flaw, const FlawCounts& counts) {
  for (const pb::FlawCount& entry : counts) {
    if (entry.flaw() == flaw) return entry.count();
  }
  return 0;
}

bool IsPartial(const pb::Step& step) {
  return std::any_of(step.flaws().begin(), step.flaws().end(),
                     [](const pb::FlawCount& entry) { return Describe(entry.flaw()).loses_data; });
}

}  // namespace steptrace
