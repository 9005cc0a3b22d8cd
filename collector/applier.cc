#include "collector/applier.h"

#include <spdlog/spdlog.h>

#include "trace/erase_if.h"
#include "trace/status.h"
#include "trace/text.h"

namespace steptrace {
namespace {

constexpr int64_t kIdleNs = 900 * kSecond;
constexpr int64_t kAgentForgottenNs = kSecond * 3600 * 24 * 7;
// Of blocks, runs and arrivals. Uploads wait while these expire.
constexpr int kExpiredAtOnce = 2048;

}  // namespace

absl::Status Applier::Resume(int64_t now_ns) {
  ForgetAll();
  if (metrics_ == nullptr) return absl::OkStatus();
  const Snapshot store = store_.Read();
  ASSIGN_OR_RETURN(const std::optional<pb::Membership> cluster, store.Membership());
  ASSIGN_OR_RETURN(const std::vector<pb::JobState> jobs, store.Jobs());
  for (const pb::JobState& job : jobs) {
    if (job.last_arrival_ns() <= now_ns - metrics_->options().expiry_ns ||
        (cluster && std::ranges::count(cluster->unfinished(),
                                       PartitionOf(job.name(), cluster->partitions())) > 0))
      continue;
    if (const absl::Status status = Writer(job.name(), store, now_ns).status(); !status.ok())
      spdlog::error("job {}: {}", job.name(), Message(status));
  }
  return absl::OkStatus();
}

absl::StatusOr<JobWriter*> Applier::Writer(const std::string& job, const Snapshot& store,
                                           int64_t now_ns) {
  auto found = jobs_.find(job);
  if (found == jobs_.end()) {
    ASSIGN_OR_RETURN(std::unique_ptr<JobWriter> writer, JobWriter::Load(store, job, limits_));
    if (metrics_ != nullptr) RETURN_IF_ERROR(metrics_->Restore(job, *writer, store, now_ns));
    found = jobs_.emplace(job, Job{std::move(writer)}).first;
  }
  found->second.last_used_ns = now_ns;
  return found->second.writer.get();
}

absl::StatusOr<bool> Applier::HasRoomFor(const std::string& job, const Snapshot& store) {
  if (jobs_.contains(job) || !absl::IsNotFound(store.Job(job).status())) return true;
  // Replicas read their partitions in different orders, and must still refuse the same jobs.
  const auto count_of = [this](const std::string& name) -> size_t& {
    return job_counts_[PartitionOf(name, static_cast<uint32_t>(job_counts_.size()))];
  };
  if (job_counts_.empty()) {
    ASSIGN_OR_RETURN(const std::optional<pb::Membership> cluster, store.Membership());
    ASSIGN_OR_RETURN(const std::vector<pb::JobState> stored, store.Jobs());
    job_counts_.resize(cluster ? cluster->partitions() : 1);
    for (const pb::JobState& other : stored) ++count_of(other.name());
    for (const auto& [name, other] : jobs_) count_of(name) += other.writer->state().arrivals() == 0;
  }
  if (count_of(job) >= limits_.jobs) return false;
  ++count_of(job);
  return true;
}

absl::StatusOr<pb::Receipt> Applier::StageBatch(const pb::Batch& batch, int64_t arrival_ns,
                                                const Snapshot& store, Changes& changes,
                                                News& news) {
  if (const absl::Status status = CheckBatch(batch, limits_); !status.ok())
    return MakeReceipt(pb::Receipt::OUTCOME_INVALID, Message(status));
  ASSIGN_OR_RETURN(const bool has_room, HasRoomFor(batch.job(), store));
  if (!has_room) {
    return MakeReceipt(
        pb::Receipt::OUTCOME_INVALID,
        fmt::format("the store has its limit of {} jobs. Delete some, or raise --max-jobs",
                    limits_.jobs));
  }
  const absl::StatusOr<JobWriter*> writer = Writer(batch.job(), store, arrival_ns);
  // One job's damage must not hold up the others.
  if (absl::IsDataLoss(writer.status()))
    return MakeReceipt(pb::Receipt::OUTCOME_INVALID,
                       ValidUtf8("the job is damaged in the store: " + Message(writer.status())));
  RETURN_IF_ERROR(writer.status());
  news.try_emplace(batch.job());
  return (*writer)->Add(batch, arrival_ns, store, changes);
}

absl::StatusOr<std::vector<pb::UploadResponse>> Applier::Stage(std::span<const Delivery> deliveries,
                                                               Changes& changes, News& news) {
  const Snapshot store = store_.Read();
  std::vector<pb::UploadResponse> responses;
  for (const auto& [batches, arrival_ns] : deliveries) {
    pb::UploadResponse& response = responses.emplace_back();
    for (const pb::Batch& batch : *batches) {
      ASSIGN_OR_RETURN(*response.add_receipts(),
                       StageBatch(batch, arrival_ns, store, changes, news));
    }
    oldest_ns_[0] = std::min(oldest_ns_[0], arrival_ns);
  }
  for (auto& [job, added] : news) {
    ASSIGN_OR_RETURN(added, jobs_[job].writer->Finish(store, changes));
  }
  return responses;
}

void Applier::ForgetAll() {
  jobs_.clear();
  job_counts_.clear();
  oldest_ns_.fill(-kTimeLimit);
}

// After a failure the writers no longer agree with the store.
absl::Status Applier::CommitOrForget(absl::Status staged, const Changes& changes) {
  if (staged.ok() && !changes.empty()) staged = store_.Commit(changes);
  if (!staged.ok()) ForgetAll();
  return staged;
}

absl::StatusOr<std::vector<pb::UploadResponse>> Applier::Apply(
    std::span<const pb::UploadRequest> requests, int64_t arrival_ns) {
  std::vector<Delivery> deliveries;
  Changes changes;
  for (const pb::UploadRequest& request : requests) {
    deliveries.push_back({&request.batches(), arrival_ns});
    if (!IsSound(request.heartbeat())) continue;
    pb::Heartbeat heartbeat = request.heartbeat();
    heartbeat.set_arrival_ns(arrival_ns);
    heartbeat.clear_partition();
    changes.PutHeartbeat(heartbeat);
  }
  return Apply(deliveries, std::move(changes));
}

absl::StatusOr<std::vector<pb::UploadResponse>> Applier::Apply(std::span<const Delivery> deliveries,
                                                               Changes changes) {
  RETURN_IF_ERROR(store_.PrepareToCommit());
  News news;
  absl::StatusOr<std::vector<pb::UploadResponse>> responses = Stage(deliveries, changes, news);
  RETURN_IF_ERROR(CommitOrForget(responses.status(), changes));
  Announce(news, *responses);
  for (const auto& entry : news) {
    if (jobs_[entry.first].writer->empty()) Forget(entry.first);
  }
  return responses;
}

void Applier::Announce(const News& news, std::span<const pb::UploadResponse> responses) {
  if (metrics_ != nullptr) {
    const Snapshot store = store_.Read();
    for (const auto& [name, added] : news) {
      const Job& job = jobs_[name];
      const absl::Status status =
          metrics_->Update(name, *job.writer, added, store, job.last_used_ns);
      if (!status.ok()) spdlog::error("the metrics of job {}: {}", name, Message(status));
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

absl::Status Applier::Tidy(int64_t now_ns, int64_t quiet_ns) {
  if (metrics_ != nullptr) metrics_->Expire(now_ns);
  RETURN_IF_ERROR(store_.PrepareToCommit());
  Changes changes;
  if (now_ns >= next_agent_check_ns_) {
    ASSIGN_OR_RETURN(const std::vector<pb::Heartbeat> agents, store_.Read().Heartbeats());
    for (const pb::Heartbeat& agent : agents) {
      if (agent.arrival_ns() < now_ns - kAgentForgottenNs) changes.DeleteHeartbeat(agent);
    }
    next_agent_check_ns_ = now_ns + 60 * kSecond;
  }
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

void Applier::Forget(const std::string& job) {
  jobs_.erase(job);
  job_counts_.clear();
  if (metrics_ != nullptr) metrics_->Forget(job);
}

absl::StatusOr<std::optional<Expired>> Applier::Expire(Tier tier, int64_t before_ns,
                                                       uint64_t most_bytes, int64_t now_ns) {
  RETURN_IF_ERROR(store_.PrepareToCommit(true));
  ASSIGN_OR_RETURN(const std::optional<pb::Membership> membership, store_.Read().Membership());
  if (membership && !membership->unfinished().empty()) return std::nullopt;
  const auto place = static_cast<size_t>(tier);
  Changes changes;
  Expired expired;
  std::vector<std::string> gone;
  const absl::Status staged = [&] {
    const Snapshot store = store_.Read();
    std::map<std::string, Expiry> jobs;
    int records = 0;
    absl::Status status =
        store.ForEachArrival(tier, {oldest_ns_[place], before_ns}, [&](pb::Arrival& arrival) {
          oldest_ns_[place] = arrival.arrival_ns();
          for (size_t later = place + 1; later < oldest_ns_.size(); ++later)
            oldest_ns_[later] = std::min(oldest_ns_[later], arrival.arrival_ns());
          ASSIGN_OR_RETURN(JobWriter* const writer, Writer(arrival.job(), store, now_ns));
          Expiry& job =
              jobs.try_emplace(arrival.job(), *writer, store, changes, expired, most_bytes)
                  .first->second;
          RETURN_IF_ERROR(Within("job " + arrival.job(), job.Add(tier, arrival)));
          records += 1 + arrival.blocks().indexes_size() + arrival.runs().indexes_size();
          return records < kExpiredAtOnce && expired.bytes < most_bytes ? absl::OkStatus()
                                                                        : absl::OutOfRangeError("");
        });
    if (status.ok()) oldest_ns_[place] = std::max(oldest_ns_[place], before_ns);
    if (!absl::IsOutOfRange(status)) RETURN_IF_ERROR(status);
    if (tier == Tier::kSteps) oldest_ns_[0] = std::min(oldest_ns_[0], now_ns);
    for (auto& [name, job] : jobs) {
      ASSIGN_OR_RETURN(const bool is_gone, job.Finish(now_ns));
      if (is_gone) gone.push_back(name);
    }
    return absl::OkStatus();
  }();
  RETURN_IF_ERROR(CommitOrForget(staged, changes));
  if (changes.empty()) return std::nullopt;
  for (const std::string& job : gone) Forget(job);
  const std::lock_guard lock(counts_mutex_);
  counts_.expired.Add(expired);
  return expired;
}

absl::Status Applier::Delete(const std::string& job) {
  RETURN_IF_ERROR(store_.PrepareToCommit(true));
  if (absl::IsNotFound(store_.Read().Job(job).status()))
    return Error(Code::kNotFound, "there is no job named \"{}\"", job);
  Changes changes;
  changes.DeleteJob(job);
  ASSIGN_OR_RETURN(std::vector<pb::Heartbeat> agents, store_.Read().Heartbeats());
  for (pb::Heartbeat& agent : agents) {
    const auto is_its_own = [&](const pb::RankHeartbeat& rank) { return rank.job() == job; };
    if (EraseIf(*agent.mutable_ranks(), is_its_own) > 0) changes.PutHeartbeat(agent);
  }
  RETURN_IF_ERROR(CommitOrForget(absl::OkStatus(), changes));
  Forget(job);
  return absl::OkStatus();
}

IngestCounts Applier::counts() const {
  const std::lock_guard lock(counts_mutex_);
  return counts_;
}

}  // namespace steptrace
