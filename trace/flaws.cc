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
    {pb::FLAW_EVENT_DROPPED, "event_dropped", true,
     "a live event was dropped, because no agent took it in time"},
    {pb::FLAW_DETAIL_DROPPED, "detail_dropped", false,
     "the spool was at its cap, so the step's figures were kept and its events were not"},
    {pb::FLAW_STEP_TOO_LONG, "step_too_long", true,
     "the step outlasted what an agent holds, so its figures lack its earlier events"},
    {pb::FLAW_STEP_UNFINISHED, "step_unfinished", true, "the step was cut short by a failure"},
    {pb::FLAW_DEVICE_WORK_MISSING, "device_work_missing", true,
     "the records of the step's GPU work have not come: it, or work soon after it, has not ended"},
    {pb::FLAW_NO_DEVICE_DATA, "no_device_data", false,
     "the GPU was not traced, so the step has only the host's figures"},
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
