#include "collector/applier.h"

#include <spdlog/spdlog.h>

#include "trace/status.h"

namespace steptrace {
namespace {

constexpr int64_t kIdleNs = 900 * kSecond;

}  // namespace

absl::Status Applier::Resume(int64_t now_ns) {
  if (metrics_ == nullptr) return absl::OkStatus();
  const Snapshot store = store_.Read();
  ASSIGN_OR_RETURN(const std::vector<pb::JobState> jobs, store.Jobs());
  for (const pb::JobState& job : jobs) {
    if (job.last_arrival_ns() <= now_ns - metrics_->options().expiry_ns) continue;
    RETURN_IF_ERROR(Writer(job.name(), store, now_ns).status());
  }
  return absl::OkStatus();
}

absl::StatusOr<JobWriter*> Applier::Writer(const std::string& job, const Snapshot& store,
                                           int64_t now_ns) {
  auto found = jobs_.find(job);
  if (found == jobs_.end()) {
    ASSIGN_OR_RETURN(std::unique_ptr<JobWriter> writer, JobWriter::Load(store, job));
    if (metrics_ != nullptr) RETURN_IF_ERROR(metrics_->Restore(job, *writer, store, now_ns));
    found = jobs_.emplace(job, Job{std::move(writer)}).first;
  }
  found->second.last_used_ns = now_ns;
  return found->second.writer.get();
}

absl::StatusOr<std::vector<pb::UploadResponse>> Applier::Stage(
    std::span<const pb::UploadRequest> requests, int64_t arrival_ns, Changes& changes, News& news) {
  const Snapshot store = store_.Read();
  std::vector<pb::UploadResponse> responses;
  for (const pb::UploadRequest& request : requests) {
    pb::UploadResponse& response = responses.emplace_back();
    for (const pb::Batch& batch : request.batches()) {
      pb::Receipt& receipt = *response.add_receipts();
      if (const absl::Status status = CheckJobName(batch.job()); !status.ok()) {
        receipt.set_outcome(pb::Receipt::OUTCOME_INVALID);
        receipt.set_message(Message(status));
        continue;
      }
      ASSIGN_OR_RETURN(JobWriter* const writer, Writer(batch.job(), store, arrival_ns));
      ASSIGN_OR_RETURN(receipt, writer->Add(batch, arrival_ns, store, changes));
      news.try_emplace(batch.job());
    }
    if (!request.heartbeat().agent().empty()) {
      pb::Heartbeat heartbeat = request.heartbeat();
      heartbeat.set_arrival_ns(arrival_ns);
      changes.PutHeartbeat(heartbeat);
    }
  }
  for (auto& [job, added] : news) {
    ASSIGN_OR_RETURN(added, jobs_[job].writer->Finish(arrival_ns, store, changes));
  }
  return responses;
}

// After a failure the writers no longer agree with the store.
absl::Status Applier::CommitOrForget(absl::Status staged, const Changes& changes) {
  if (staged.ok() && !changes.empty()) staged = store_.Commit(changes);
  if (!staged.ok()) jobs_.clear();
  return staged;
}

absl::StatusOr<std::vector<pb::UploadResponse>> Applier::Apply(
    std::span<const pb::UploadRequest> requests, int64_t arrival_ns) {
  RETURN_IF_ERROR(store_.PrepareToCommit());
  Changes changes;
  News news;
  absl::StatusOr<std::vector<pb::UploadResponse>> responses =
      Stage(requests, arrival_ns, changes, news);
  RETURN_IF_ERROR(CommitOrForget(responses.status(), changes));
  Announce(news, *responses, arrival_ns);
  return responses;
}

void Applier::Announce(const News& news, std::span<const pb::UploadResponse> responses,
                       int64_t arrival_ns) {
  if (metrics_ != nullptr) {
    const Snapshot store = store_.Read();
    for (const auto& [job, added] : news) {
      const absl::Status status =
          metrics_->Update(job, *jobs_[job].writer, added, store, arrival_ns);
      if (!status.ok()) spdlog::error("the metrics of job {}: {}", job, Message(status));
    }
  }
  const std::lock_guard lock(counts_mutex_);
  for (const auto& [job, added] : news) {
    counts_.events += added.events;
    counts_.bytes += added.bytes;
    AddFlaws(added.flaws, counts_.flaws);
  }
  for (const pb::UploadResponse& response : responses) {
    for (const pb::Receipt& receipt : response.receipts()) ++counts_.batches[receipt.outcome()];
  }
}

absl::Status Applier::RecordStalls(int64_t now_ns) {
  ASSIGN_OR_RETURN(const std::vector<pb::Heartbeat> agents, store_.Read().Heartbeats());
  const pb::UploadRequest request = stalls_.Look(agents, now_ns);
  if (request.batches().empty()) return absl::OkStatus();
  const absl::StatusOr<std::vector<pb::UploadResponse>> responses = Apply({&request, 1}, now_ns);
  for (int at = 0; at < request.batches_size(); ++at) {
    if (!responses.ok() ||
        responses->front().receipts(at).outcome() == pb::Receipt::OUTCOME_OUT_OF_CONTEXT)
      stalls_.Retry(request.batches(at));
  }
  return responses.status();
}

absl::Status Applier::Tidy(int64_t now_ns, int64_t quiet_ns) {
  if (metrics_ != nullptr) metrics_->Expire(now_ns);
  RETURN_IF_ERROR(RecordStalls(now_ns));
  RETURN_IF_ERROR(store_.PrepareToCommit());
  Changes changes;
  absl::Status staged;
  {
    const Snapshot store = store_.Read();
    for (auto& [name, job] : jobs_)
      staged.Update(job.writer->Fold(now_ns - quiet_ns, store, changes));
  }
  RETURN_IF_ERROR(CommitOrForget(staged, changes));
  std::erase_if(jobs_, [&](const auto& job) { return job.second.last_used_ns < now_ns - kIdleNs; });
  return absl::OkStatus();
}

IngestCounts Applier::counts() const {
  const std::lock_guard lock(counts_mutex_);
  return counts_;
}

}  // namespace steptrace
