#include "trace/capture_encoder.h"

#include "trace/block_packer.h"
#include "trace/step_cutter.h"
#include "trace/step_details.h"
#include "trace/step_summarizer.h"

namespace steptrace {
namespace {

// A batch closes with the record that takes it past this.
constexpr size_t kBatchBytes = size_t{256} << 10;

// So that /metrics can set a peak against its GPU's size.
void AddCapacities(const pb::CaptureDetails& details, pb::Step& step) {
  for (pb::DeviceFigures& device : *step.mutable_devices()) {
    for (const pb::CaptureDetails::Gpu& gpu : details.gpus()) {
      if (device.has_peak_allocated_bytes() && gpu.index() == DeviceOf(device) &&
          gpu.memory_bytes() > 0)
        device.set_capacity_bytes(gpu.memory_bytes());
    }
  }
}

std::vector<pb::StepRun> EncodeSteps(CaptureDraft& draft, std::span<const ShapeRef> refs,
                                     size_t steps_per_run) {
  Cut cut = CutSteps(draft.table);
  const bool named_by_file =
      cut.source != pb::STEP_SOURCE_MARKER && cut.steps.size() == 1 && draft.step_number;
  if (named_by_file) cut.steps[0].number = *draft.step_number;
  draft.capture.set_numbered(named_by_file || cut.source == pb::STEP_SOURCE_MARKER);
  *draft.capture.mutable_flaws() = cut.flaws;
  Summaries summaries = SummarizeSteps(draft.table, cut);
  for (pb::Step& step : summaries.steps) {
    AddCapacities(draft.details, step);
    if (draft.add_readings) draft.add_readings(step);
  }
  draft.findings = std::move(summaries.findings);
  Subtotaler subtotaler;
  std::vector<pb::StepRun> runs =
      PackStepRuns(draft.table, cut, std::move(summaries), refs, {steps_per_run, 0, &subtotaler});
  subtotaler.Close(runs.back());
  return runs;
}

std::vector<pb::StepRun> PackLoggedSteps(CaptureDraft& draft) {
  constexpr size_t kStepsPerRun = 256;
  std::vector<pb::StepRun> runs;
  for (size_t at = 0; at < draft.logged_steps.size(); ++at) {
    if (at % kStepsPerRun == 0) {
      runs.emplace_back().set_index(static_cast<uint32_t>(draft.first_logged_step + at));
      runs.back().set_start_ns(draft.logged_steps[at].start_ns());
      runs.back().set_checksum(Hash(""));
    }
    runs.back().add_steps()->Swap(&draft.logged_steps[at]);
  }
  return runs;
}

std::vector<pb::Findings> PackFindings(std::vector<pb::Finding>& findings, uint32_t first) {
  constexpr size_t kFindingsPerRecord = 256;
  std::vector<pb::Findings> records;
  for (size_t at = 0; at < findings.size(); ++at) {
    if (at % kFindingsPerRecord == 0)
      records.emplace_back().set_index(static_cast<uint32_t>(first + at));
    records.back().add_findings()->Swap(&findings[at]);
  }
  return records;
}

}  // namespace

std::vector<pb::Batch> IntoBatches(const std::string& job, uint64_t id, CaptureRecords records) {
  std::vector<pb::Batch> batches;
  size_t batch_bytes = kBatchBytes;
  const auto batch_for = [&](const google::protobuf::MessageLite& record) -> pb::Batch& {
    if (batch_bytes >= kBatchBytes) {
      batch_bytes = 0;
      batches.emplace_back().set_job(job);
      batches.back().set_capture_id(id);
    }
    batch_bytes += record.ByteSizeLong();
    return batches.back();
  };
  pb::Batch& first =
      batch_for(records.details ? *records.details : pb::CaptureDetails::default_instance());
  first.mutable_capture()->Swap(&records.capture);
  if (records.details) first.mutable_details()->Swap(&*records.details);
  for (pb::Chunk& chunk : records.chunks) batch_for(chunk).add_chunks()->Swap(&chunk);
  // Summaries go before events, so that figures show soonest when there is a backlog.
  for (pb::StepRun& run : records.runs) batch_for(run).add_step_runs()->Swap(&run);
  for (pb::Findings& record : PackFindings(records.findings, records.first_finding))
    batch_for(record).add_findings()->Swap(&record);
  for (pb::Block& block : records.blocks) batch_for(block).add_blocks()->Swap(&block);
  return batches;
}

std::vector<pb::Batch> EncodeCapture(CaptureDraft draft, const EncodeOptions& options) {
  PackedShapes shapes = PackTableShapes(draft.table);
  std::vector<pb::StepRun> runs = draft.capture.logged()
                                      ? PackLoggedSteps(draft)
                                      : EncodeSteps(draft, shapes.refs, options.steps_per_run);
  std::vector<pb::Block> blocks =
      PackBlocks(draft.table, shapes.refs, options.events_per_block, options.threads);
  if (!draft.capture.logged()) {
    draft.capture.set_start_ns(draft.table.extent().start);
    draft.capture.set_end_ns(draft.table.extent().end);
    pb::CaptureSize& size = *draft.capture.mutable_size();
    size.set_events(draft.table.events());
    size.set_blocks(static_cast<uint32_t>(blocks.size()));
    size.set_step_runs(static_cast<uint32_t>(runs.size()));
  }
  return IntoBatches(
      draft.job, draft.id,
      {std::move(draft.capture), std::move(draft.details), std::move(shapes.chunks),
       std::move(runs), std::move(draft.findings), draft.first_finding, std::move(blocks)});
}

}  // namespace steptrace
