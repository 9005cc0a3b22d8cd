#include "analysis/lateness.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <map>
#include <set>

#include "analysis/wording.h"
#include "trace/sorting.h"

namespace steptrace {
namespace {

using Response = pb::StragglersResponse;

constexpr double kLate = 0.1;
constexpr int kShortestRun = 3;
constexpr size_t kHeatRows = 32;
constexpr size_t kHeatColumns = 64;

// One member in one step, against the others of its stage.
struct Standing {
  uint32_t step;
  const Parts* parts;
  const Parts* reference;
  double late_ns;
  double wait_ns;

  double lateness() const { return late_ns / Sum(*reference); }
  bool late() const { return lateness() >= kLate; }
  // A rank that saves or evaluates alone is late too, and has spent no more on training.
  bool worked_longer() const { return OwnNs(*parts) - OwnNs(*reference) >= 0.4 * late_ns; }
};

// The part other than the wait in which `parts` most exceeds `reference`.
Part LargestExcess(const Parts& parts, const Parts& reference) {
  constexpr std::array kCauses = {kInput, kCompute, kCopy, kGc, kHostPart};
  return *std::ranges::max_element(kCauses, {},
                                   [&](Part part) { return parts[part] - reference[part]; });
}

// The stretch in which late steps most outnumber the others, and by how many.
struct Run {
  std::span<const Standing> steps;
  int score = 0;
};

Run BestRun(std::span<const Standing> standings) {
  Run best;
  int score = 0;
  for (size_t at = 0, first = 0; at < standings.size(); ++at) {
    if (score <= 0) first = at;
    score = std::max(score, 0) + (standings[at].late() ? 1 : -1);
    if (score > best.score) best = {standings.subspan(first, at + 1 - first), score};
  }
  return best;
}

// From the first eighth of the steps to the last.
double GrownNs(std::span<const double> times_ns) {
  const size_t ends = std::max<size_t>(times_ns.size() / 8, kShortestRun);
  return 2 * ends > times_ns.size() ? 0
                                    : Median(times_ns.last(ends)) - Median(times_ns.first(ends));
}

class Finder {
 public:
  Finder(std::span<const Member> members, std::span<const StepOfRanks> steps, double weight,
         uint32_t missing_ranks)
      : members_(members),
        steps_(steps),
        weight_(weight),
        missing_ranks_(missing_ranks),
        standings_(members.size()),
        lost_ns_(steps.size()) {
    for (uint32_t step = 0; step < steps.size(); ++step) Compare(step);
  }

  Response Find() {
    if (!steps_.empty()) {
      response_.set_steps(steps_.size());
      response_.set_first_step(steps_.front().number);
      response_.set_last_step(steps_.back().number);
    }
    DescribeRanks();
    const std::string obstacle =
        members_.size() < 2
            ? (missing_ranks_ > 0 ? "only one of its ranks was recorded" : "it has one rank")
        : !waits_ ? "neither its collectives nor its GPUs' work were recorded"
        : compared_ < kShortestRun
            ? fmt::format("{} can be compared across ranks, and it takes three",
                          Counted(compared_, "whole step"))
            : "";
    if (obstacle.empty()) {
      NameStragglers();
      LookForPatterns();
    }
    if (!response_.stragglers().empty()) {
      response_.set_verdict("straggler");
      response_.set_summary(Accusation());
    } else if (!obstacle.empty() || missing_ranks_ > 0) {
      response_.set_verdict("undecided");
      response_.set_summary("Cannot tell, because " +
                            (obstacle.empty()
                                 ? fmt::format("none of these ranks is late and {} missing",
                                               Counted(missing_ranks_, "other") +
                                                   (missing_ranks_ == 1 ? " is" : " are"))
                                 : obstacle) +
                            '.');
    } else {
      response_.set_verdict("none");
      response_.set_summary(patterns_.empty() ? "No rank holds the others up."
                                              : "No one rank holds the others up.");
    }
    response_.mutable_summary()->append(patterns_);
    return std::move(response_);
  }

 private:
  void Compare(uint32_t step) {
    std::map<uint32_t, std::vector<const Parts*>> stages;
    for (const StepOfRanks::Row& row : steps_[step].rows)
      stages[members_[row.member].stage].push_back(&row.parts);
    std::map<uint32_t, std::pair<const Parts*, double>> references;
    double least_ns = INFINITY;
    for (auto& [stage, rows] : stages) {
      const Parts& reference = references_.emplace_back(MostWaiting(rows));
      const double own_least_ns = (**std::ranges::min_element(
          rows, {}, [](const Parts* parts) { return (*parts)[kWait]; }))[kWait];
      references[stage] = {&reference, own_least_ns};
      least_ns = std::min(least_ns, own_least_ns);
      waits_ = waits_ || reference[kWait] > 0;
      stage_ns_[stage].push_back(OwnNs(reference));
    }
    if (steps_[step].rows.size() < 2) return;
    ++compared_;
    least_waits_ns_.push_back(least_ns);
    periods_ns_.push_back(Sum(steps_[step].rows[0].parts));
    for (const StepOfRanks::Row& row : steps_[step].rows) {
      const auto [reference, own_least_ns] = references[members_[row.member].stage];
      if (Sum(*reference) == 0) continue;
      standings_[row.member].push_back({step, &row.parts, reference,
                                        std::max((*reference)[kWait] - row.parts[kWait], 0.0),
                                        row.parts[kWait] - own_least_ns});
    }
  }

  void DescribeRanks() {
    const size_t columns = std::min(steps_.size(), kHeatColumns);
    const size_t fold = (members_.size() + kHeatRows - 1) / kHeatRows;
    for (size_t at = 0; at < members_.size() && columns > 0; ++at) {
      Response::Rank& rank = *response_.add_ranks();
      rank.set_rank(members_[at].rank);
      rank.set_stage(members_[at].stage);
      if (at % fold == 0) response_.add_heat()->set_first_rank(rank.rank());
      Response::HeatRow& heat = *response_.mutable_heat()->rbegin();
      heat.set_last_rank(rank.rank());
      heat.mutable_lateness()->Resize(static_cast<int>(columns), 0);
      std::vector<std::pair<double, int>> cells(columns);
      const auto count = static_cast<double>(standings_[at].size());
      double wait_ns = 0;
      for (const Standing& standing : standings_[at]) {
        auto& [sum, steps] = cells[standing.step * columns / steps_.size()];
        sum += standing.lateness();
        ++steps;
        wait_ns += standing.wait_ns / count;
        rank.set_lateness(rank.lateness() + standing.lateness() / count);
      }
      rank.set_wait_ns(std::llround(wait_ns));
      for (int column = 0; column < std::ssize(cells); ++column) {
        const auto mean =
            static_cast<float>(cells[column].first / std::max(cells[column].second, 1));
        heat.set_lateness(column, std::max(heat.lateness(column), mean));
      }
    }
  }

  // Where ranks are often late by chance, it takes a longer run: one that chance would give in
  // under one such job of a thousand.
  double ScoreNeeded(std::span<const Run> runs) const {
    double lowest = 1, late = 0, all = 0;
    for (size_t at = 0; at < runs.size(); ++at) {
      const auto own = static_cast<double>(std::ranges::count_if(standings_[at], &Standing::late));
      const auto steps = static_cast<double>(standings_[at].size());
      if (steps > 0) lowest = std::min(lowest, own / steps);
      if (runs[at].score >= kShortestRun) continue;
      late += own;
      all += steps;
    }
    const double chance = std::clamp(std::max(lowest, late / std::max(all, 1.0)), 1e-9, 0.45);
    const auto tries = static_cast<double>(compared_ * runs.size());
    // A handful of steps says too little of what chance is, so there it is enough to be late in
    // all.
    const double needed = std::min(std::log(0.001 / tries) / std::log(chance / (1 - chance)),
                                   static_cast<double>(compared_));
    return std::max<double>(needed, kShortestRun);
  }

  void NameStragglers() {
    std::vector<Run> runs;
    runs.reserve(standings_.size());
    for (const std::vector<Standing>& standings : standings_) runs.push_back(BestRun(standings));
    const double needed = ScoreNeeded(runs);
    std::map<std::string, std::vector<Response::Straggler*>> of_host;
    for (size_t at = 0; at < runs.size(); ++at) {
      Response::Straggler* named =
          runs[at].score >= needed ? Accuse(members_[at], runs[at].steps) : nullptr;
      of_host[members_[at].host].push_back(named);
    }
    for (const auto& [host, ranks] : of_host) {
      const Response::Straggler* first = ranks[0];
      const auto alike = [first](const Response::Straggler* other) {
        return other != nullptr && other->cause() == first->cause();
      };
      if (host.empty() || ranks.size() < 2 || !std::ranges::all_of(ranks, alike)) continue;
      for (Response::Straggler* rank : ranks) rank->set_whole_host(true);
    }
    auto& named = *response_.mutable_stragglers();
    const auto urgency = [lately = steps_[steps_.size() - kShortestRun].number](const auto* rank) {
      return std::pair(rank->last_step() >= lately, rank->lost_ns());
    };
    std::stable_sort(named.pointer_begin(), named.pointer_end(),
                     [&](const auto* a, const auto* b) { return urgency(a) > urgency(b); });
    double lost_ns = 0;
    for (const double ns : lost_ns_) lost_ns += ns;
    response_.set_lost_hours(lost_ns * weight_ *
                             static_cast<double>(members_.size() + missing_ranks_) /
                             (3600.0 * kSecond));
    response_.set_on_gpus(members_[0].device != kHost);
  }

  // Null unless it spent about as much more on something as it waited less.
  Response::Straggler* Accuse(const Member& member, std::span<const Standing> run) {
    Parts own = {}, reference = {};
    double late_ns = 0;
    uint64_t late_steps = 0;
    for (const Standing& standing : run) {
      if (!standing.late()) continue;
      for (size_t part = 0; part < kParts; ++part) {
        own[part] += (*standing.parts)[part];
        reference[part] += (*standing.reference)[part];
      }
      late_ns += standing.late_ns;
      ++late_steps;
    }
    const Part cause = LargestExcess(own, reference);
    if (own[cause] - reference[cause] < 0.4 * late_ns) return nullptr;
    for (const Standing& standing : run) {
      if (standing.late())
        lost_ns_[standing.step] = std::max(lost_ns_[standing.step], standing.late_ns);
    }
    Response::Straggler& named = *response_.add_stragglers();
    named.set_rank(member.rank);
    named.set_host(member.host);
    if (member.device != kHost) named.set_device(DeviceName(member.device));
    named.set_cause(std::string(kPartNames[cause]));
    named.set_lateness(late_ns / Sum(reference));
    named.set_first_step(steps_[run.front().step].number);
    named.set_last_step(steps_[run.back().step].number);
    named.set_late_steps(late_steps);
    named.set_steps(run.size());
    named.set_lost_ns(late_ns * weight_);
    return &named;
  }

  void LookForPatterns() {
    const double period_ns = Median(periods_ns_);
    std::vector<std::pair<double, uint32_t>> stages;
    stages.reserve(stage_ns_.size());
    for (const auto& [stage, own_ns] : stage_ns_) stages.emplace_back(Median(own_ns), stage);
    std::ranges::sort(stages, std::greater());
    if (stages.size() > 1 && stages[0].first - stages[1].first >= kLate * period_ns) {
      response_.set_slow_stage(stages[0].second);
      std::vector<uint32_t> ranks;
      for (const Member& member : members_) {
        if (member.stage == stages[0].second) ranks.push_back(member.rank);
      }
      const double excess_ns = stages[0].first - stages[1].first;
      patterns_ +=
          fmt::format(" Pipeline stage {} ({}) works {} longer in each step than any other, {}.",
                      stages[0].second, RanksInWords(ranks), HumanDuration(excess_ns),
                      GrownNs(stage_ns_[stages[0].second]) > excess_ns / 2
                          ? "which it did not at first"
                          : "so look at how the model is split");
    }
    if (!response_.stragglers().empty()) return;

    if (const double grown_ns = GrownNs(least_waits_ns_); grown_ns >= kLate * period_ns) {
      response_.set_network(missing_ranks_ == 0);
      const bool on_cpu = members_[0].device == kHost;
      patterns_ += fmt::format(
          " {} take {} longer in each step than they did, {}.",
          on_cpu ? "Backward passes and collectives" : "Collectives", HumanDuration(grown_ns),
          !response_.network() ? "perhaps in waiting for a missing rank"
          : on_cpu ? "on every rank. On a CPU they are timed as one, so that is either the network "
                     "or some rank's backward pass"
                   : "even for the last rank to join, which points at the network");
    }

    std::set<uint32_t> late_steps;
    std::vector<uint32_t> late_ranks;
    Parts own = {}, reference = {};
    for (size_t at = 0; at < members_.size(); ++at) {
      for (const Standing& standing : standings_[at]) {
        // The last of many ranks is always somewhat late, so only a clear pause counts.
        if (standing.lateness() < 2 * kLate || !standing.worked_longer()) continue;
        late_steps.insert(standing.step);
        if (late_ranks.empty() || late_ranks.back() != members_[at].rank)
          late_ranks.push_back(members_[at].rank);
        for (size_t part = 0; part < kParts; ++part) {
          own[part] += (*standing.parts)[part];
          reference[part] += (*standing.reference)[part];
        }
      }
    }
    if (late_steps.size() < std::max<size_t>(compared_ / 5, 5)) return;
    response_.set_rotates(late_ranks.size() > 1);
    patterns_ +=
        fmt::format(" In {} of {} steps {} late, mostly from {}{}.", late_steps.size(), compared_,
                    response_.rotates() ? "some rank is" : RanksInWords(late_ranks) + " is",
                    CauseInWords(kPartNames[LargestExcess(own, reference)]),
                    response_.rotates()
                        ? ", and it changes, which points at uneven batches or garbage collection"
                        : "");
  }

  std::string Accusation() const {
    const Response::Straggler& worst = response_.stragglers(0);
    std::vector<uint32_t> others;
    bool at_other_times = true;
    for (const Response::Straggler& other : response_.stragglers()) {
      if (&other == &worst || (worst.whole_host() && other.host() == worst.host())) continue;
      others.push_back(other.rank());
      at_other_times = at_other_times && (other.last_step() < worst.first_step() ||
                                          other.first_step() > worst.last_step());
    }
    const bool in_hours = response_.lost_hours() >= 0.25;
    const std::string where = worst.host() +
                              (worst.host().empty() || worst.device().empty() ? "" : ", ") +
                              worst.device();
    return fmt::format(
        "{} holds the others up by {} of each step, from {}, in {} of the steps from {}{} to {}.{} "
        "That has cost {:.3g} {}-{}.",
        worst.whole_host()
            ? "Host " + worst.host()
            : fmt::format("Rank {}{}", worst.rank(), where.empty() ? "" : " (" + where + ")"),
        WholePercent(worst.lateness()), CauseInWords(worst.cause()),
        WholePercent(static_cast<double>(worst.late_steps()) / static_cast<double>(worst.steps())),
        weight_ > 1 ? "about " : "", worst.first_step(), worst.last_step(),
        others.empty()
            ? ""
            : fmt::format(" So {} {}{}.", others.size() == 1 ? "does" : "do", RanksInWords(others),
                          at_other_times ? ", in other steps" : ""),
        response_.lost_hours() * (in_hours ? 1 : 3600), response_.on_gpus() ? "GPU" : "rank",
        in_hours ? "hours" : "seconds");
  }

  const std::span<const Member> members_;
  const std::span<const StepOfRanks> steps_;
  const double weight_;
  const uint32_t missing_ranks_;
  std::deque<Parts> references_;
  // By member, in the order of the steps.
  std::vector<std::vector<Standing>> standings_;
  // By step.
  std::vector<double> lost_ns_;
  // For each step that has two ranks or more.
  std::vector<double> least_waits_ns_, periods_ns_;
  // By stage: the time that its fast ranks work in each step.
  std::map<uint32_t, std::vector<double>> stage_ns_;
  size_t compared_ = 0;
  bool waits_ = false;
  std::string patterns_;
  Response response_;
};

}  // namespace

Parts MostWaiting(std::vector<const Parts*>& rows) {
  const size_t count = (rows.size() + 7) / 8;
  std::nth_element(rows.begin(), rows.begin() + static_cast<ptrdiff_t>(count) - 1, rows.end(),
                   [](const Parts* a, const Parts* b) { return (*a)[kWait] > (*b)[kWait]; });
  Parts mean = {};
  for (const Parts* row : std::span(rows).first(count)) {
    for (size_t part = 0; part < kParts; ++part)
      mean[part] += (*row)[part] / static_cast<double>(count);
  }
  return mean;
}

pb::StragglersResponse FindStragglers(std::span<const Member> members,
                                      std::span<const StepOfRanks> steps, double weight,
                                      uint32_t missing_ranks) {
  return Finder(members, steps, weight, missing_ranks).Find();
}

}  // namespace steptrace
