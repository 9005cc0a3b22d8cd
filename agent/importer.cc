#include "agent/importer.h"

#include <mutex>

#include "trace/parallel.h"
#include "trace/status.h"

namespace steptrace {
namespace {

using Report = std::function<void(const ImportResult&)>;

absl::Status ImportFile(const ListedFile& file, const ImportOptions& options, Uplink& uplink,
                        const Report& report) {
  if (IsDerivedFile(file.path)) return absl::OkStatus();
  const auto result = std::make_shared<ImportResult>();
  result->file = &file;
  absl::StatusOr<Drafts> drafts =
      file.status.ok() ? ReadTraceFile(file.path, options.read) : file.status;
  if (!drafts.ok()) {
    const bool no_trace = absl::IsUnimplemented(drafts.status()) || file.version.size == 0;
    const bool skipped = no_trace && !file.named && file.status.ok();
    result->outcome = skipped ? ImportResult::kSkipped : ImportResult::kFailed;
    result->message = Message(drafts.status());
    report(*result);
    return absl::OkStatus();
  }
  std::vector<pb::Batch> batches = IdentifyAndEncode(options.identity, file.root, file.path,
                                                     *std::move(drafts), options.read.threads);
  result->job = batches.front().job();
  for (const pb::Batch& batch : batches) {
    result->events += batch.capture().size().events();
    AddFlaws(batch.capture().flaws(), result->flaws);
    for (const pb::StepRun& run : batch.step_runs()) result->steps += run.steps_size();
    for (const pb::Findings& findings : batch.findings())
      result->findings += batches.front().capture().logged() ? findings.findings_size() : 0;
  }
  for (pb::Batch& batch : batches) {
    const bool last = &batch == &batches.back();
    RETURN_IF_ERROR(
        uplink.Send(std::move(batch), [result, last, &report](const pb::Receipt& receipt) {
          if (result->outcome == ImportResult::kFailed ||
              receipt.outcome() == pb::Receipt::OUTCOME_DUPLICATE) {
            if (result->message.empty()) result->message = receipt.message();
          } else if (receipt.outcome() == pb::Receipt::OUTCOME_STORED) {
            result->outcome = ImportResult::kStored;
          } else {
            result->outcome = ImportResult::kFailed;
            result->message = "the collector refused it: " + receipt.message();
          }
          if (last) report(*result);
        }));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ImportFiles(std::span<const ListedFile> files, const ImportOptions& options,
                         Uplink& uplink, const Report& report) {
  // A wrong address should not wait for the first large file to be read.
  RETURN_IF_ERROR(uplink.Drain());
  uint64_t all_bytes = 1;
  for (const ListedFile& file : files) all_bytes += file.version.size;
  std::mutex mutex;
  const Report one_at_a_time = [&](const ImportResult& result) {
    const std::lock_guard lock(mutex);
    report(result);
  };
  absl::Status status = InParallel(files.size(), options.threads, [&](size_t file) {
    ImportOptions own = options;
    own.read.threads = (options.threads * files[file].version.size + all_bytes / 2) / all_bytes;
    return ImportFile(files[file], own, uplink, one_at_a_time);
  });
  status.Update(uplink.Drain());
  return status;
}

}  // namespace steptrace
