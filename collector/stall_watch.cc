#include "collector/stall_watch.h"

#include <future>

#include "analysis/health.h"
#include "trace/pause.h"

namespace steptrace {

using namespace std::chrono_literals;

StallWatch::StallWatch(const Store& store, Intake& intake)
    : intake_(intake), thread_([this, &store](const std::stop_token& stop) {
        // It looks once more as it stops, which may be within its first second.
        for (bool last = false; !last;) {
          last = !Pause(1s, stop);
          const absl::StatusOr<std::vector<pb::Heartbeat>> agents = store.Read().Heartbeats();
          if (agents.ok()) Record(Look(*agents, NowNs()), stop);
        }
      }) {}

void StallWatch::Record(const pb::UploadRequest& request, const std::stop_token& stop) {
  if (request.batches().empty()) return;
  const auto promise = std::make_shared<std::promise<absl::StatusOr<pb::UploadResponse>>>();
  auto answer = promise->get_future();
  intake_.Submit(request, request.ByteSizeLong(), {},
                 [promise](auto response) { promise->set_value(std::move(response)); });
  while (answer.wait_for(100ms) != std::future_status::ready) {
    if (stop.stop_requested()) return;
  }
  const absl::StatusOr<pb::UploadResponse> response = answer.get();
  for (int at = 0; at < request.batches_size(); ++at) {
    const pb::Batch& batch = request.batches(at);
    if (!response.ok() || response->receipts(at).outcome() == pb::Receipt::OUTCOME_OUT_OF_CONTEXT)
      seen_.erase({batch.capture_id(), batch.findings(0).index()});
  }
}

pb::UploadRequest StallWatch::Look(std::span<const pb::Heartbeat> agents, int64_t now_ns) {
  // A process's own findings count up from zero.
  constexpr uint32_t kFirstIndex = 1U << 30;
  pb::UploadRequest request;
  const auto before = std::exchange(seen_, {});
  for (const pb::JobHealth& job : JudgeJobs(agents, now_ns)) {
    if (job.state() != "stalled") continue;
    const pb::RankHeartbeat& holder = job.ranks(0).heartbeat();
    const std::pair id(holder.capture_id(),
                       static_cast<uint32_t>(kFirstIndex + holder.steps() % kFirstIndex));
    seen_.insert(id);
    if (before.contains(id)) continue;
    pb::Batch& batch = *request.add_batches();
    batch.set_job(job.job());
    batch.set_capture_id(id.first);
    batch.add_findings()->set_index(id.second);
    pb::Finding& finding = *batch.mutable_findings(0)->add_findings();
    finding.mutable_incident()->set_kind("stall");
    finding.mutable_incident()->set_message(job.summary());
    finding.set_time_ns(now_ns);
    if (!job.culprits().empty()) finding.set_rank(job.culprits(0));
    if (job.has_step()) finding.set_step(job.step());
  }
  return request;
}

}  // namespace steptrace
