#include "collector/stall_watch.h"

#include "analysis/health.h"

namespace steptrace {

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
