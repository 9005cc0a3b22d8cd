#include "collector/rolling_metrics.h"

#include <algorithm>

#include "analysis/lateness.h"
#include "analysis/roster.h"
#include "analysis/stages.h"
#include "trace/status.h"

namespace steptrace {
namespace {

void SetLateness(std::span<RankFigures> ranks) {
  std::deque<Parts> shares;
  std::vector<const Parts*> rows;
  for (const RankFigures& rank : ranks) {
    if (rank.figures.wait_share)
      rows.push_back(&shares.emplace_back(Parts{*rank.figures.wait_share}));
  }
  if (rows.size() < 2) return;
  const double most = MostWaiting(rows)[kWait];
  for (RankFigures& rank : ranks) {
    if (rank.figures.wait_share) rank.lateness = std::max(most - *rank.figures.wait_share, 0.0);
  }
}

}  // namespace

void RollingMetrics::AddRun(uint32_t rank, const pb::CaptureState& capture, const pb::StepRun& run,
                            Job& job) const {
  if (run.steps().empty()) return;
  auto found = job.ranks.find(rank);
  if (found == job.ranks.end())
    found = job.ranks
                .emplace(rank,
                         Rank{RollingWindow(options_.window_ns), RollingWindow(options_.window_ns)})
                .first;
  job.pipelined = job.pipelined || IsPipelined(capture);
  Rank& state = found->second;
  RollingWindow& window = capture.capture().logged() ? state.logged : state.traced;
  for (const pb::Step& step : run.steps()) {
    if (!window.Add(step, capture.capture(), capture.last_arrival_ns())) continue;
    if (!capture.capture().host().empty()) state.host = capture.capture().host();
    state.simulated = capture.capture().simulated();
  }
  state.last_arrival_ns = std::max(state.last_arrival_ns, capture.last_arrival_ns());
}

absl::Status RollingMetrics::Restore(const std::string& job, const JobWriter& writer,
                                     const Snapshot& store, int64_t now_ns) {
  const Roster roster(writer.Captures());
  Job restored;
  std::vector<const Roster::Entry*> recent;
  for (const Roster::Entry& entry : roster.entries()) {
    if (!HasFirmRank(entry.state.capture())) restored.given_ranks[entry.state.id()] = entry.rank;
    if (entry.state.last_arrival_ns() > now_ns - options_.expiry_ns) recent.push_back(&entry);
  }
  // In their order of arrival, as they were first seen.
  std::ranges::stable_sort(
      recent, {}, [](const Roster::Entry* entry) { return entry->state.last_arrival_ns(); });
  for (const Roster::Entry* entry : recent) {
    const Interval last_window = {entry->state.last_run_ns() - options_.window_ns, kTimeLimit};
    RETURN_IF_ERROR(
        store.ForEachStepRun(job, entry->state, last_window, [&](const pb::StepRun& run) {
          AddRun(entry->rank, entry->state, run, restored);
          return absl::OkStatus();
        }));
  }
  const std::lock_guard lock(mutex_);
  jobs_[job] = std::move(restored);
  return absl::OkStatus();
}

absl::Status RollingMetrics::Update(const std::string& job, const JobWriter& writer,
                                    const JobNews& news, const Snapshot& store, int64_t now_ns) {
  std::unique_lock lock(mutex_);
  if (news.incidents != IncidentCounts{}) {
    Troubles& troubles = incidents_[job];
    std::ranges::transform(troubles.counts, news.incidents, troubles.counts.begin(), std::plus());
    troubles.last_arrival_ns = now_ns;
  }
  Job& state = jobs_[job];
  bool outdated = news.rewrote_history;
  // A new capture can change the ranks that were given to others.
  if (!writer.ranks_are_firm() && (!news.captures.empty() || state.given_ranks.empty())) {
    const Roster roster(writer.Captures());
    for (const Roster::Entry& entry : roster.entries()) {
      if (HasFirmRank(entry.state.capture())) continue;
      outdated |=
          state.given_ranks.try_emplace(entry.state.id(), entry.rank).first->second != entry.rank;
    }
  }
  if (outdated) {
    lock.unlock();
    return Restore(job, writer, store, now_ns);
  }
  for (const JobNews::Run& added : news.runs) {
    if (added.capture->replaced()) continue;
    const pb::Capture& capture = added.capture->capture();
    AddRun(HasFirmRank(capture) ? capture.rank() : state.given_ranks[added.capture->id()],
           *added.capture, *added.run, state);
  }
  return absl::OkStatus();
}

void RollingMetrics::Expire(int64_t now_ns) {
  const std::lock_guard lock(mutex_);
  for (auto& [name, job] : jobs_) {
    std::erase_if(job.ranks, [&](const auto& rank) {
      return rank.second.last_arrival_ns <= now_ns - options_.expiry_ns;
    });
  }
  std::erase_if(jobs_, [](const auto& job) { return job.second.ranks.empty(); });
  std::erase_if(incidents_, [&](const auto& job) {
    return !jobs_.contains(job.first) && job.second.last_arrival_ns <= now_ns - options_.expiry_ns;
  });
}

void RollingMetrics::Forget(const std::string& job) {
  const std::lock_guard lock(mutex_);
  jobs_.erase(job);
  incidents_.erase(job);
}

std::map<std::string, IncidentCounts> RollingMetrics::Incidents(const Reader& reader) const {
  std::map<std::string, IncidentCounts> counts;
  const std::lock_guard lock(mutex_);
  for (const auto& [job, troubles] : incidents_) {
    if (reader.SeesHere(job)) counts[job] = troubles.counts;
  }
  return counts;
}

std::vector<RankFigures> RollingMetrics::Collect(const Reader& reader) const {
  std::vector<RankFigures> ranks;
  const std::lock_guard lock(mutex_);
  for (const auto& [name, job] : jobs_) {
    if (!reader.SeesHere(name)) continue;
    for (const auto& [number, rank] : job.ranks) {
      ranks.push_back({name, number, rank.host, rank.simulated, rank.last_arrival_ns,
                       Combine(rank.traced.Figures(), rank.logged.Figures())});
    }
    if (!job.pipelined) SetLateness(std::span(ranks).last(job.ranks.size()));
  }
  return ranks;
}

}  // namespace steptrace
