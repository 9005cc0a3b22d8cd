// Chooses the events of an export.
#include <map>
#include <set>

#include "absl/container/flat_hash_set.h"
#include "analysis/alignment.h"
#include "query/answers.h"
#include "query/export_writer.h"
#include "trace/status.h"
#include "trace/step_checks.h"

namespace steptrace {
namespace {

constexpr size_t kPieceBytes = size_t{1} << 20;

// The chosen steps of one capture.
struct Selection {
  // Each from its marker or the gap before it, to the end of its window.
  std::vector<Interval> times;
  absl::flat_hash_set<int64_t> numbers;
  CollectiveEnds collectives;
};
using Selections = std::map<const Roster::Entry*, Selection>;

absl::StatusOr<Selections> Select(const JobView& view, bool align) {
  Selections selections;
  RETURN_IF_ERROR(view.ForEachRun([&](const Roster::Entry& capture, const pb::StepRun& run) {
    if (capture.state.capture().logged()) return absl::OkStatus();
    ASSIGN_OR_RETURN(const pb::StepDetails details, align ? OpenDetails(run) : pb::StepDetails());
    for (int position = 0; position < run.steps_size(); ++position) {
      const pb::Step& step = run.steps(position);
      if (!view.Passes(capture, step) || step.summary_only()) continue;
      Selection& selection = selections[&capture];
      selection.times.push_back(
          {step.start_ns() - std::max(step.lead_ns(), step.gap_ns()), EndNs(step)});
      selection.numbers.insert(step.number());
      if (align)
        AddCollectiveEnds(capture.attempt, step.number() + capture.step_offset, step,
                          details.steps(position), selection.collectives);
    }
    return absl::OkStatus();
  }));
  return selections;
}

absl::StatusOr<std::vector<ExportPart>> DivideIntoParts(const JobView& view,
                                                        const Selections& selections) {
  std::map<std::tuple<uint32_t, uint32_t, const Roster::Entry*>, ExportPart> by_process;
  for (const auto& entry : selections) {
    const Roster::Entry* capture = entry.first;
    ASSIGN_OR_RETURN(pb::CaptureDetails details,
                     view.store().Details(view.job(), capture->state.id()));
    // Other producers number their processes afresh in each file.
    const bool has_real_ids = details.format() == "kineto" || details.format() == "simulated";
    ExportPart& part =
        by_process[{capture->attempt, capture->rank, has_real_ids ? nullptr : capture}];
    if (part.captures.empty()) part.details = std::move(details);
    part.captures.push_back(capture);
  }
  std::vector<ExportPart> parts;
  parts.reserve(by_process.size());
  for (auto& entry : by_process) parts.push_back(std::move(entry.second));
  return parts;
}

absl::Status Align(Selections& selections, std::span<ExportPart> parts) {
  // Attempts share no collectives, so each is aligned by itself.
  while (!parts.empty()) {
    std::vector<CollectiveEnds> ends;
    for (const ExportPart& part : parts) {
      if (part.captures[0]->attempt != parts[0].captures[0]->attempt) break;
      ends.emplace_back();
      for (const Roster::Entry* capture : part.captures)
        ends.back().merge(selections[capture].collectives);
    }
    const std::vector<std::optional<int64_t>> shifts = ClockShifts(ends);
    for (size_t at = 0; at < shifts.size(); ++at) {
      if (!shifts[at]) {
        return Error(Code::kFailedPrecondition,
                     "rank {} shares no collective with rank {} in these steps, so their clocks "
                     "cannot be matched. Leave out --align, or that rank",
                     parts[at].captures[0]->rank, parts[0].captures[0]->rank);
      }
      parts[at].shift_ns = *shifts[at];
    }
    parts = parts.subspan(shifts.size());
  }
  return absl::OkStatus();
}

// A span is wanted if it overlaps a chosen step, unless it marks another. Names of tracks always
// are.
std::vector<bool> Wanted(const BlockEvents& block, const Selection& selection,
                         const IntervalSet* times, bool only_names) {
  std::vector<bool> wanted(block.events.size(), true);
  for (size_t at = 0; (times != nullptr || only_names) && at < wanted.size(); ++at) {
    const BlockEvents::Event& event = block.events[at];
    const pb::Shape& shape = *block.shapes[event.shape].shape;
    if (shape.phase() == "M") continue;
    wanted[at] =
        !only_names &&
        (shape.role() == pb::ROLE_STEP_MARKER && shape.has_step()
             ? selection.numbers.contains(shape.step())
             : times->LengthIn(
                   {event.start_ns, event.start_ns + std::max<int64_t>(event.duration_ns, 1)}) > 0);
  }
  return wanted;
}

absl::Status WriteCapture(
    const JobView& view, const pb::CaptureState& capture, const Selection& selection,
    uint64_t& expired_events,
    absl::FunctionRef<absl::Status(const BlockEvents&, const std::vector<bool>&)> write) {
  const IntervalSet times(selection.times);
  Interval reach = {-kTimeLimit, kTimeLimit};
  if (view.only_steps() && !times.pieces().empty())
    reach = {times.pieces().front().start, times.pieces().back().end};
  // Producers put the names of tracks at the very start.
  const Interval opening = {-kTimeLimit, capture.capture().start_ns()};
  std::set<int32_t> devices(capture.devices().begin(), capture.devices().end());
  devices.insert(kHost);
  Dictionary dictionary = view.MakeDictionary();
  for (const int32_t device : devices) {
    if (device != kHost && !view.PassesDevice(device)) continue;
    absl::flat_hash_set<uint32_t> written;
    for (const Interval range : {opening, reach}) {
      RETURN_IF_ERROR(view.store().ForEachBlock(
          view.job(), capture, device, range, [&](const pb::Block& block) {
            if (!written.insert(block.index()).second) return absl::OkStatus();
            if (block.data().empty()) {
              if (block.end_ns() >= reach.start && block.start_ns() <= reach.end)
                expired_events += block.events();
              return absl::OkStatus();
            }
            ASSIGN_OR_RETURN(const BlockEvents events, DecodeBlock(block, dictionary));
            return write(events, Wanted(events, selection, view.only_steps() ? &times : nullptr,
                                        !view.PassesDevice(device)));
          }));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status AnswerExport(const Snapshot& store, const pb::ExportRequest& request,
                          Snapshot::Visitor<const pb::ExportResponse&> send) {
  ASSIGN_OR_RETURN(const JobView view, JobView::Open(store, request.job(), request.filter()));
  ASSIGN_OR_RETURN(Selections selections, Select(view, request.align()));
  if (selections.empty()) {
    return Error(Code::kNotFound, "{} has no traced step{}", request.job(),
                 view.filtered()
                     ? " that matches. `steptrace steps` lists its steps. Of a job "
                       "that was sampled or has partly expired, only some steps have events"
                     : ", and logs have no events to export");
  }
  ASSIGN_OR_RETURN(std::vector<ExportPart> parts, DivideIntoParts(view, selections));
  if (request.align()) RETURN_IF_ERROR(Align(selections, parts));

  std::string text;
  pb::ExportResponse piece;
  const auto flush = [&] {
    for (size_t at = 0; at < text.size(); at += kPieceBytes) {
      piece.mutable_text()->assign(text, at, kPieceBytes);
      RETURN_IF_ERROR(send(piece));
    }
    text.clear();
    return absl::OkStatus();
  };
  const auto writer =
      request.timelines_chart() ? MakeChartWriter(parts, text) : MakeChromeWriter(parts, text);
  uint64_t expired_events = 0;
  bool has_spans = false;
  for (size_t part = 0; part < parts.size(); ++part) {
    for (const Roster::Entry* capture : parts[part].captures) {
      RETURN_IF_ERROR(WriteCapture(view, capture->state, selections[capture], expired_events,
                                   [&](const BlockEvents& block, const std::vector<bool>& wanted) {
                                     writer->Add(part, block, wanted);
                                     for (size_t at = 0; !has_spans && at < wanted.size(); ++at)
                                       has_spans = wanted[at] && block.events[at].duration_ns > 0;
                                     return has_spans ? flush() : absl::OkStatus();
                                   }));
    }
  }
  if (expired_events > 0 && !has_spans) {
    return Error(
        Code::kNotFound,
        "the events of {}{} have expired. Their figures are still there: see `steptrace steps`",
        view.filtered() ? "these steps of " : "", request.job());
  }
  writer->Finish();
  piece.set_expired_events(expired_events);
  return flush();
}

}  // namespace steptrace
