#include "agent/live/live_capture.h"

#include <algorithm>

#include "agent/live/stretch_figures.h"
#include "google/protobuf/util/message_differencer.h"
#include "trace/block_packer.h"
#include "trace/status.h"
#include "trace/step_details.h"
#include "trace/text.h"

namespace steptrace {
namespace {

constexpr size_t kMostDictionaryBytes = size_t{32} << 20;
// A process that has a rank is made known after this long, even with no step to its name.
constexpr int64_t kAnnounceNs = 5 * kSecond;

pb::Progress Checked(pb::Progress progress) {
  const Interval times = PlausibleLiveTimes();
  const pb::Progress::Sent& sent = progress.sent();
  for (const int64_t ns :
       {sent.host_ns(), sent.marker_end_ns(), sent.window_end_ns(), sent.ordinal()}) {
    if (ns < 0 || ns > times.end) return {};
  }
  return progress;
}

}  // namespace

LiveCapture::LiveCapture(uint64_t id, pb::Progress progress, NameSource names, KernelKinds kinds)
    : id_(id),
      progress_(Checked(std::move(progress))),
      names_(std::move(names)),
      kinds_(std::move(kinds)),
      backlog_(*progress_.mutable_sent()) {}

void LiveCapture::Describe(ProcessDescription description) {
  pb::Capture& capture = *progress_.mutable_capture();
  if (capture.revision() == 0) {
    progress_.set_job(description.job);
    capture.set_family(id_);
    capture.set_rank(description.rank.value_or(0));
    capture.set_rank_source(description.rank ? pb::RANK_SOURCE_TRACE : pb::RANK_SOURCE_NONE);
    capture.set_segment(description.restarts);
    capture.set_host(description.host);
    capture.set_process(description.process);
    capture.set_clock(pb::CLOCK_EPOCH);
    capture.set_start_ns(description.start_ns);
    capture.set_end_ns(description.start_ns);
    capture.set_numbered(true);
    capture.set_live(true);
  }
  one_in_ = description.one_in;
  pb::CaptureDetails& details = description.details;
  details.set_format("live");
  // These two make an export read as a PyTorch trace does.
  details.set_base_ns(capture.start_ns() / kSecond * kSecond - 3600 * kSecond);
  details.add_header()->set_key("schemaVersion");
  details.mutable_header(0)->set_json("1");
  details_changed_ |= !google::protobuf::util::MessageDifferencer::Equals(details, details_);
  details_ = std::move(details);
}

void LiveCapture::Add(const ring::Event& event, uint64_t position, Interval times) {
  if (!IsSound(event, times) || !backlog_.Add(event, position)) {
    if (position >= progress_.sent().read()) NoteLoss(pb::FLAW_EVENT_UNREADABLE, 1);
  }
}

void LiveCapture::NoteLoss(pb::Flaw flaw, uint64_t count) {
  backlog_.NoteLoss(flaw, count);
  AddFlaw(flaw, count, *progress_.mutable_capture()->mutable_flaws());
}

pb::Finding& LiveCapture::AddIncident(std::string kind, std::string message, int64_t time_ns,
                                      std::optional<int64_t> step) {
  pb::Finding& finding = findings_.emplace_back();
  finding.mutable_incident()->set_kind(std::move(kind));
  finding.mutable_incident()->set_message(std::move(message));
  finding.set_time_ns(time_ns);
  if (step) finding.set_step(*step);
  return finding;
}

std::optional<IntervalSet> LiveCapture::Sample(std::vector<pb::Step>& steps) {
  if (one_in_ <= 1 || steps.empty()) return std::nullopt;
  std::vector<Interval> kept;
  for (pb::Step& step : steps) {
    step.set_summary_only(!sampler_.Keeps(step, one_in_));
    // It starts one later, so that the marker before does not touch it.
    if (!step.summary_only())
      kept.push_back({step.start_ns() - std::max(step.lead_ns(), step.gap_ns()) + 1, EndNs(step)});
  }
  return IntervalSet(std::move(kept));
}

void LiveCapture::Encode(Stretch stretch, bool with_events, CaptureRecords& records) {
  pb::Capture& capture = *progress_.mutable_capture();
  if (!shapes_ || shapes_->bytes() > kMostDictionaryBytes)
    shapes_ = std::make_unique<LiveShapes>(capture.process(), names_, kinds_);
  shapes_->Begin();
  JoinCollectives(stretch.events);
  for (const ring::Event& event : stretch.neighbours)
    shapes_->AddNeighbour(event, stretch.cut.neighbours);
  for (const HeldEvent& held : stretch.events) shapes_->Append(held.event);
  EventTable& table = shapes_->table();
  table.Settle(std::nullopt);
  for (pb::Chunk& chunk : shapes_->TakeChunks()) records.chunks.push_back(std::move(chunk));

  Cut cut = CutStretch(table, std::move(stretch.cut));
  AddFlaw(pb::FLAW_EVENT_UNTIMED, table.damage().size(), cut.flaws);
  if (!with_events) AddFlaw(pb::FLAW_DETAIL_DROPPED, table.events(), cut.flaws);
  for (StepBounds& step : cut.steps) {
    AddFlaw(pb::FLAW_EVENT_UNTIMED, table.damage().size(), step.flaws);
    AddFlaw(pb::FLAW_DETAIL_DROPPED, !with_events, step.flaws);
    capture.set_end_ns(std::max(capture.end_ns(), step.window.end));
  }
  Summaries summaries = SummarizeSteps(table, cut);
  AddReadings(stretch, cut, names_, summaries.steps);
  AddGpuSamples(stretch, summaries.steps);
  const std::optional<IntervalSet> kept =
      stretch.provisional_place ? std::nullopt : Sample(summaries.steps);
  for (pb::Step& step : summaries.steps) {
    if (CountOf(pb::FLAW_NO_DEVICE_DATA, step.flaws()) == 0) continue;
    for (pb::DeviceFigures& device : *step.mutable_devices()) device.clear_work();
  }
  const RunPacking packing = {EncodeOptions().steps_per_run,
                              progress_.run() + stretch.provisional_place.value_or(0),
                              stretch.provisional_place ? nullptr : &subtotaler_};
  for (pb::StepRun& run :
       PackStepRuns(table, cut, std::move(summaries), shapes_->refs(), packing)) {
    run.set_revision(stretch.revision);
    // Its events may be of any time, and subtotals need the runs to be in order.
    if (run.steps().empty())
      run.set_start_ns(std::max(progress_.sent().marker_end_ns(), capture.start_ns()));
    records.runs.push_back(std::move(run));
  }
  if (stretch.provisional_place) return;
  progress_.set_run(records.runs.back().index() + 1);
  for (const HeldEvent& held : stretch.events) {
    if (held.event.type == ring::Type::kLost) AddFlaw(FlawOf(held.event), held.event.b, cut.flaws);
  }
  AddFlaws(cut.flaws, *capture.mutable_flaws());
  if (!with_events) return;
  if (kept) {
    shapes_->Begin();
    for (const HeldEvent& held : stretch.events) {
      if (kept->LengthIn({held.event.start_ns, held.event.end_ns + 1}) > 0)
        shapes_->Append(held.event);
    }
    table.Settle(std::nullopt);
  }
  for (pb::Block& block : PackBlocks(table, shapes_->refs(), EncodeOptions().events_per_block)) {
    block.set_index(progress_.block());
    progress_.set_block(block.index() + 1);
    records.blocks.push_back(std::move(block));
  }
}

bool LiveCapture::Flush(const Moment& moment, uint64_t position, bool with_events) {
  pb::Capture& capture = *progress_.mutable_capture();
  CaptureRecords records;
  while (std::optional<Stretch> stretch = backlog_.Take(moment, position))
    Encode(*std::move(stretch), with_events, records);
  for (pb::StepRun& run : records.runs) {
    if (moment.ended && run.index() + 1 == progress_.run()) subtotaler_.Close(run);
  }
  const bool announce = capture.revision() == 0 && capture.rank_source() != pb::RANK_SOURCE_NONE &&
                        moment.now_ns > capture.start_ns() + kAnnounceNs;
  const bool has_losses = moment.ended && !capture.flaws().empty();
  const bool has_news = (capture.revision() > 0 || has_losses) &&
                        (details_changed_ || moment.ended != capture.ended());
  if (records.runs.empty() && findings_.empty() && !announce && !has_news) return false;

  const uint64_t counted = progress_.dropped();
  progress_.set_dropped(std::max(counted, moment.dropped));
  AddFlaw(pb::FLAW_EVENT_DROPPED, progress_.dropped() - counted, *capture.mutable_flaws());
  capture.set_revision(capture.revision() + 1);
  capture.set_end_ns(std::max(capture.end_ns(), moment.now_ns));
  capture.set_ended(moment.ended);
  records.capture = capture;
  if (std::exchange(details_changed_, false)) records.details = details_;
  records.first_finding = progress_.finding();
  progress_.set_finding(progress_.finding() + findings_.size());
  records.findings = std::exchange(findings_, {});
  for (pb::Batch& batch : IntoBatches(progress_.job(), id_, std::move(records)))
    progress_.add_batches()->Swap(&batch);
  return true;
}

absl::Status LiveCapture::MoveTo(Spool& spool) {
  for (auto& batches = *progress_.mutable_batches(); !batches.empty();
       batches.erase(batches.begin())) {
    // Whatever an earlier agent is said to have left, it is of this capture.
    batches[0].set_job(progress_.job());
    batches[0].set_capture_id(id_);
    RETURN_IF_ERROR(spool.Append(batches[0]));
  }
  return absl::OkStatus();
}

void LiveCapture::StartAfresh() {
  shapes_.reset();
  subtotaler_ = {};
  details_changed_ = true;
}

}  // namespace steptrace
