#include "analysis/health.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <map>

#include "analysis/wording.h"

namespace steptrace {
namespace {

using Rank = pb::JobHealth::Rank;

constexpr int64_t kForgottenNs = 3600 * kSecond;
constexpr int64_t kFrozenNs = 2 * kSecond;

bool IsPaused(const pb::RankHeartbeat& rank) {
  return rank.phase_role() == pb::ROLE_CHECKPOINT || rank.phase_role() == pb::ROLE_EVALUATION;
}

bool MayBeWaiting(const pb::RankHeartbeat& rank) {
  return rank.phase_role() == pb::ROLE_BACKWARD || rank.phase_role() == pb::ROLE_HOST_COLLECTIVE ||
         rank.phase_role() == pb::ROLE_COLLECTIVE_CALL;
}

bool IsOver(const Rank& rank) { return rank.state() == "dead" || rank.state() == "ended"; }

std::string Whereabouts(const Rank& rank) {
  const pb::RankHeartbeat& beat = rank.heartbeat();
  std::string words = rank.state() == "hung" ? "is" : "is " + rank.state() + ", and was";
  if (rank.state() == "agent_lost") words = "is not heard from, and was";
  if (rank.state() == "ended") return fmt::format("ended after {}", Counted(beat.steps(), "step"));
  words += beat.has_open_step() ? fmt::format(" in step {}", beat.open_step())
           : beat.steps() > 0   ? " between steps"
                                : " starting";
  if (!beat.phase().empty()) words += ", in " + beat.phase();
  if (!beat.stack().empty()) words += ", at " + beat.stack().substr(0, beat.stack().find('\n'));
  return words;
}

// Of ranks that all still run, those that have got least far.
std::vector<Rank*> FindLaggards(const std::vector<Rank*>& ranks) {
  std::map<std::pair<std::string, std::string>, int64_t> furthest;
  const auto series_of = [](const pb::RankHeartbeat& beat) {
    return std::pair(beat.last_collective().group(), beat.last_collective().kind());
  };
  uint64_t most_steps = 0;
  for (const Rank* rank : ranks) {
    int64_t& sequence = furthest[series_of(rank->heartbeat())];
    sequence = std::max(sequence, rank->heartbeat().last_collective().sequence());
    most_steps = std::max(most_steps, rank->heartbeat().steps());
  }
  // A host runs ahead of its GPU, so where it waits says less than what it has enqueued.
  const std::initializer_list<std::function<bool(const pb::RankHeartbeat&)>> tests = {
      [&](const pb::RankHeartbeat& beat) {
        return beat.last_collective().sequence() < furthest[series_of(beat)];
      },
      [&](const pb::RankHeartbeat& beat) { return beat.steps() < most_steps; },
      [](const pb::RankHeartbeat& beat) { return !MayBeWaiting(beat); }};
  std::vector<Rank*> suspects = ranks;
  for (const auto& lags : tests) {
    std::vector<Rank*> fewer;
    std::ranges::copy_if(suspects, std::back_inserter(fewer),
                         [&](const Rank* rank) { return lags(rank->heartbeat()); });
    if (!fewer.empty()) suspects = std::move(fewer);
  }
  return suspects.size() < ranks.size() || ranks.size() == 1 ? suspects : std::vector<Rank*>();
}

class Judge {
 public:
  Judge(pb::JobHealth& job, int64_t unheard_ns) : job_(job), unheard_ns_(unheard_ns) {
    for (Rank& rank : *job.mutable_ranks()) {
      const pb::RankHeartbeat& beat = rank.heartbeat();
      (rank.state() == "running" ? running_ : absent_).push_back(&rank);
      size_ = std::max(size_, beat.world_size());
      if (rank.state() == "agent_lost" || IsOver(rank)) continue;
      idle_ns_ = std::min(idle_ns_, beat.idle_ns());
      least_ns_ = std::max(least_ns_, beat.stall_ns() > 0 ? beat.stall_ns() : kDefaultStallNs);
      starting_ = starting_ || beat.steps() == 0;
      paused_ = paused_ || (IsPaused(beat) && rank.state() == "running");
      if (beat.usual_step_ns() > job.period_ns()) job.set_period_ns(beat.usual_step_ns());
      if (beat.has_open_step() && (!job.has_step() || beat.open_step() > job.step()))
        job.set_step(beat.open_step());
    }
  }

  void Run() {
    const bool finishing = Finishing();
    const double limit_ns = std::max(5.0 * static_cast<double>(job_.period_ns()),
                                     static_cast<double>(least_ns_) * (paused_ || finishing ? 60
                                                                       : starting_          ? 30
                                                                                            : 1));
    if (least_ns_ > 0 && static_cast<double>(idle_ns_) > limit_ns) return Stalled();
    if (const std::vector<uint32_t> dead = Absent("dead"); !dead.empty())
      return Conclude("failing", fmt::format("Its {} died.", RanksInWords(dead)));
    if (const std::vector<uint32_t> lost = Absent("agent_lost"); !lost.empty()) {
      return Conclude(
          "agent_lost",
          fmt::format("Nothing has been heard of its {} for {}, because an agent is lost.",
                      RanksInWords(lost), HumanDuration(unheard_ns_)));
    }
    if (finishing)
      return Conclude("finishing", fmt::format("Its {} ended, and the rest wait for nobody.",
                                               RanksInWords(Absent("ended"))));
    if (paused_) return Conclude("paused", "It is in a checkpoint or an evaluation.");
    starting_ ? Conclude("starting", "It has yet to finish a step.")
              : Conclude("healthy", "It is making steps.");
  }

 private:
  std::vector<uint32_t> Absent(std::string_view state) const {
    std::vector<uint32_t> ranks;
    for (const Rank* rank : absent_) {
      if (rank->state() == state) ranks.push_back(rank->heartbeat().rank());
    }
    return ranks;
  }

  // Some ranks have ended after the job's last step, and the rest have work of their own.
  bool Finishing() const {
    uint64_t steps = 0;
    for (const Rank* rank : running_) {
      if (MayBeWaiting(rank->heartbeat())) return false;
      steps = std::max(steps, rank->heartbeat().steps());
    }
    return !absent_.empty() && std::ranges::all_of(absent_, [steps](const Rank* rank) {
      return rank->state() == "ended" && rank->heartbeat().steps() >= steps;
    });
  }

  void Conclude(const char* state, std::string summary) {
    job_.set_state(state);
    job_.set_summary(std::move(summary));
  }

  void Stalled() {
    const std::vector<Rank*> culprits = absent_.empty() ? FindLaggards(running_) : absent_;
    std::vector<uint32_t> named;
    std::string who;
    // A rank that no agent tells of has ended, or never began.
    for (uint32_t rank = 0, at = 0; rank < std::min(size_, 1U << 20); ++rank) {
      const bool known = at < static_cast<uint32_t>(job_.ranks_size()) &&
                         job_.ranks(static_cast<int>(at)).heartbeat().rank() == rank;
      known ? static_cast<void>(++at) : named.push_back(rank);
    }
    for (Rank* rank : running_) rank->set_state("waiting");
    if (!named.empty() && absent_.empty()) {
      who = fmt::format("Nothing is heard of {}, which ended or never began.", RanksInWords(named));
    } else if (culprits.empty()) {
      who = "Every rank is at the same point, which points at the network or a GPU.";
    } else {
      named.clear();
      for (Rank* rank : culprits) {
        if (rank->state() == "waiting") rank->set_state("hung");
        named.push_back(rank->heartbeat().rank());
      }
      who = fmt::format("It waits for {}. Rank {} on {} {}.", RanksInWords(named), named[0],
                        culprits[0]->host(), Whereabouts(*culprits[0]));
    }
    job_.mutable_culprits()->Add(named.begin(), named.end());
    Conclude("stalled", fmt::format("No step has ended for {}. {}", HumanDuration(idle_ns_), who));
  }

  pb::JobHealth& job_;
  const int64_t unheard_ns_;
  std::vector<Rank*> running_;
  std::vector<Rank*> absent_;
  uint32_t size_ = 0;
  // These are of the ranks that are heard and alive. The second is zero if there is none.
  int64_t idle_ns_ = kTimeLimit;
  int64_t least_ns_ = 0;
  bool starting_ = false;
  bool paused_ = false;
};

}  // namespace

std::vector<pb::Heartbeat> JoinPieces(std::vector<pb::Heartbeat> pieces) {
  std::ranges::stable_sort(pieces, {}, &pb::Heartbeat::agent);
  std::vector<pb::Heartbeat> agents;
  for (pb::Heartbeat& piece : pieces) {
    piece.clear_partition();
    if (agents.empty() || agents.back().agent() != piece.agent()) {
      agents.push_back(std::move(piece));
      continue;
    }
    if (piece.arrival_ns() > agents.back().arrival_ns()) piece.Swap(&agents.back());
    agents.back().mutable_ranks()->MergeFrom(piece.ranks());
  }
  return agents;
}

std::vector<pb::JobHealth> JudgeJobs(std::span<const pb::Heartbeat> agents, int64_t now_ns) {
  // Of a rank's processes, the latest counts.
  std::map<std::string, std::map<uint32_t, Rank>> jobs;
  std::map<std::string, int64_t> unheard_ns;
  for (const pb::Heartbeat& agent : agents) {
    if (agent.arrival_ns() < now_ns - kForgottenNs) continue;
    for (const pb::RankHeartbeat& beat : agent.ranks()) {
      const auto [entry, is_new] = jobs[beat.job()].try_emplace(beat.rank());
      Rank& rank = entry->second;
      if (!is_new && rank.heartbeat().start_ns() > beat.start_ns()) continue;
      *rank.mutable_heartbeat() = beat;
      rank.set_host(agent.host());
      rank.set_state(beat.failed()                                ? "dead"
                     : beat.end_ns() != 0                         ? "ended"
                     : agent.arrival_ns() < now_ns - kAgentLostNs ? "agent_lost"
                     : beat.frozen_ns() > kFrozenNs               ? "stopped"
                                                                  : "running");
      if (rank.state() == "agent_lost") unheard_ns[beat.job()] = now_ns - agent.arrival_ns();
    }
  }
  std::vector<pb::JobHealth> healths;
  for (auto& [name, ranks] : jobs) {
    int64_t attempt_start_ns = kTimeLimit;
    for (const auto& entry : ranks) {
      if (!IsOver(entry.second))
        attempt_start_ns = std::min(attempt_start_ns, entry.second.heartbeat().start_ns());
    }
    if (attempt_start_ns == kTimeLimit) continue;
    pb::JobHealth& job = healths.emplace_back();
    job.set_job(name);
    for (auto& [number, rank] : ranks) {
      // One that was over before the others began was of an earlier attempt.
      if (!IsOver(rank) || rank.heartbeat().end_ns() > attempt_start_ns)
        job.add_ranks()->Swap(&rank);
    }
    Judge(job, unheard_ns[name]).Run();
  }
  return healths;
}

}  // namespace steptrace
