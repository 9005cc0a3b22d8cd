#include "collector/batch_check.h"

#include "trace/block_codec.h"
#include "trace/status.h"
#include "trace/step_checks.h"
#include "trace/text.h"

namespace steptrace {
namespace {

// These names become labels, and are held in memory.
constexpr size_t kLongestName = 1024;

absl::Status CheckName(std::string_view what, std::string_view name) {
  if (name.size() <= kLongestName) return absl::OkStatus();
  return Error(Code::kOutOfRange, "the name of {}, \"{}...\", passes the limit of {} bytes", what,
               Printable(name.substr(0, 40)), kLongestName);
}

absl::Status CheckNames(const pb::StepRun& run) {
  for (const pb::Group& group : run.groups()) RETURN_IF_ERROR(CheckName("a group", group.name()));
  for (const pb::Step& step : run.steps()) {
    if (step.devices_size() > kMostDevices)
      return Error(Code::kOutOfRange, "a step passes the limit of {} devices", kMostDevices);
    for (const pb::Reading& count : step.counts())
      RETURN_IF_ERROR(CheckName("a count", count.name()));
    for (const pb::DeviceFigures& device : step.devices()) {
      for (const pb::StreamFigures& stream : device.work().streams())
        RETURN_IF_ERROR(CheckName("a stream", stream.stream()));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckBatch(const pb::Batch& batch, const Limits& limits) {
  RETURN_IF_ERROR(CheckJobName(batch.job()));
  const pb::Capture& capture = batch.capture();
  if (capture.start_ns() < -kTimeLimit || capture.end_ns() < capture.start_ns() ||
      capture.end_ns() > kTimeLimit) {
    return absl::DataLossError("a capture's times cannot be true");
  }
  if (capture.rank() >= limits.ranks) {
    return Error(Code::kOutOfRange, "rank {} passes the limit of {} ranks, which --max-ranks sets",
                 capture.rank(), limits.ranks);
  }
  RETURN_IF_ERROR(CheckName("a host", capture.host()));
  RETURN_IF_ERROR(CheckName("a process", capture.process()));
  for (const pb::Chunk& chunk : batch.chunks()) {
    if (Hash(chunk.data()) != chunk.hash())
      return absl::DataLossError("a chunk does not match its hash");
  }
  for (const pb::Block& block : batch.blocks()) RETURN_IF_ERROR(CheckBlock(block));
  for (const pb::StepRun& run : batch.step_runs()) {
    RETURN_IF_ERROR(CheckStepRun(run));
    RETURN_IF_ERROR(CheckNames(run));
  }
  return absl::OkStatus();
}

bool IsSound(const pb::Heartbeat& heartbeat) {
  return !heartbeat.agent().empty() && heartbeat.agent().size() <= kLongestName &&
         heartbeat.host().size() <= kLongestName;
}

}  // namespace steptrace
