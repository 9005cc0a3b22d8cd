#include "query/comparison.h"

#include <cmath>
#include <map>
#include <set>

#include "analysis/host_sums.h"
#include "analysis/wording.h"
#include "query/answers.h"
#include "query/rank_steps.h"
#include "query/totals.h"
#include "trace/flaws.h"
#include "trace/parallel.h"
#include "trace/sorting.h"
#include "trace/status.h"
#include "trace/text.h"

namespace steptrace {
namespace {

using Change = pb::Comparison::Change;
using Changes = google::protobuf::RepeatedPtrField<Change>;

constexpr int kMostChanges = 50;
constexpr size_t kMostRows = 60'000;
// Totals by name are read for a side's last this many steps.
constexpr size_t kMostSteps = 256;

double Difference(const Change& change) { return change.after_ns() - change.before_ns(); }

// Gathers both sides of some changes, by name.
class Ledger {
 public:
  void Add(bool after, const std::string& name, double ns, double calls = 0) {
    Entry& entry = entries_[name];
    entry.ns[after] += ns;
    entry.calls[after] += calls;
  }

  // `direction` is the sign of the change that comes first.
  void Write(double direction, Changes& out) const {
    std::vector<std::tuple<double, std::string_view, const Entry*>> ranked;
    for (const auto& [name, entry] : entries_) {
      if (entry.ns[0] != 0 || entry.ns[1] != 0)
        ranked.emplace_back(direction * (entry.ns[0] - entry.ns[1]), name, &entry);
    }
    const auto end = ranked.begin() + std::min<ptrdiff_t>(std::ssize(ranked), kMostChanges);
    std::partial_sort(ranked.begin(), end, ranked.end());
    for (const auto& [order, name, entry] : std::span(ranked.begin(), end)) {
      const auto& [ns, calls] = *entry;
      const double each_ns = calls[0] > 0 ? ns[0] / calls[0] : calls[1] > 0 ? ns[1] / calls[1] : 0;
      Change& change = *out.Add();
      change.set_name(std::string(name));
      change.set_before_ns(ns[0]);
      change.set_after_ns(ns[1]);
      change.set_before_calls(calls[0]);
      change.set_after_calls(calls[1]);
      change.set_more_calls_ns((calls[1] - calls[0]) * each_ns);
    }
  }

 private:
  // Before, and after.
  struct Entry {
    std::array<double, 2> ns = {}, calls = {};
  };
  absl::flat_hash_map<std::string, Entry> entries_;
};

// One of the two sets of steps.
struct Side {
  const JobView* view;
  std::vector<JobPeriod> periods;
  // Each rank's median of each part.
  std::map<uint32_t, Parts> ranks;
  // The ranks of each stage of a pipeline.
  std::map<uint32_t, std::vector<uint32_t>> stages;
  std::map<std::string, std::string> tags;
  bool on_cpu = false;
  // Of the ranks that are looked into.
  uint64_t throttle_reasons = 0;
  std::vector<double> clocks_mhz;
};

absl::StatusOr<Side> ReadSide(const JobView& view, pb::Comparison::Side& out) {
  Side side = {&view};
  ASSIGN_OR_RETURN(side.periods, ReadPeriods(view));
  if (side.periods.empty())
    return Error(Code::kNotFound, "{} has no whole step{}", view.job(),
                 view.filtered() ? " that matches" : "");
  std::vector<double> periods_ns;
  periods_ns.reserve(side.periods.size());
  for (const JobPeriod& step : side.periods) periods_ns.push_back(step.period_ns);
  out.set_job(view.job());
  out.set_first_step(side.periods.front().number);
  out.set_last_step(side.periods.back().number);
  out.set_steps(side.periods.size());
  out.set_period_ns(std::llround(Median(periods_ns)));

  ASSIGN_OR_RETURN(const RankSteps read, ReadRankSteps(view, kMostRows));
  side.on_cpu = !read.members.empty() && read.members[0].device == kHost;
  std::vector<std::array<std::vector<double>, kParts>> values(read.members.size());
  for (const StepOfRanks& step : read.steps) {
    for (const StepOfRanks::Row& row : step.rows) {
      for (size_t part = 0; part < kParts; ++part)
        values[row.member][part].push_back(row.parts[part]);
    }
  }
  for (size_t member = 0; member < values.size(); ++member) {
    side.stages[read.members[member].stage].push_back(read.members[member].rank);
    for (size_t part = 0; part < kParts && !values[member][0].empty(); ++part)
      side.ranks[read.members[member].rank][part] = Median(values[member][part]);
  }
  ASSIGN_OR_RETURN(const auto tags, TagsOf(view));
  side.tags = {tags.begin(), tags.end()};
  return side;
}

// A C++ signature can fill a screen.
std::string ShortName(std::string_view name) {
  constexpr size_t kLongest = 60;
  if (name.size() <= kLongest) return std::string(name);
  name.remove_prefix(name.starts_with("void ") ? 5 : 0);
  return ValidUtf8(name.substr(0, std::min(name.find('<', 1), kLongest))) + "…";
}

class Comparer {
 public:
  Comparer(std::array<Side, 2> sides, pb::Comparison& out)
      : sides_(std::move(sides)),
        out_(out),
        difference_ns_(static_cast<double>(out.after().period_ns() - out.before().period_ns())),
        direction_(difference_ns_ < 0 ? -1 : 1) {}

  absl::Status Run() {
    out_.set_change(difference_ns_ /
                    static_cast<double>(std::max<int64_t>(out_.before().period_ns(), 1)));
    SplitByRank();
    for (const bool after : {false, true}) RETURN_IF_ERROR(LookInto(after));
    phases_.Write(direction_, *out_.mutable_phases());
    kernels_.Write(direction_, *out_.mutable_kernels());
    ops_.Write(direction_, *out_.mutable_ops());
    calls_.Write(direction_, *out_.mutable_calls());
    RETURN_IF_ERROR(AddDeviceNotes());
    AddTags();
    Summarize();
    return absl::OkStatus();
  }

 private:
  // A rank accounts for the change if its own time changed by half of that more than most ranks',
  // and nearly as much as any's. One that a side lacks is compared with that side's median.
  void SplitByRank() {
    if (sides_[0].ranks.empty() || sides_[1].ranks.empty()) return;
    std::array<double, 2> usual_ns = {};
    std::set<uint32_t> all;
    for (const bool after : {false, true}) {
      std::vector<double> own_ns;
      for (const auto& [rank, parts] : sides_[after].ranks) {
        all.insert(rank);
        own_ns.push_back(OwnNs(parts));
      }
      usual_ns[after] = Median(own_ns);
    }
    Ledger ranks;
    std::vector<std::pair<double, uint32_t>> changes;
    for (const uint32_t rank : all) {
      std::array<double, 2> own_ns = usual_ns;
      for (const bool after : {false, true}) {
        if (sides_[after].ranks.contains(rank)) own_ns[after] = OwnNs(sides_[after].ranks[rank]);
        ranks.Add(after, std::to_string(rank), own_ns[after]);
      }
      changes.emplace_back(direction_ * (own_ns[1] - own_ns[0]), rank);
    }
    ranks.Write(direction_, *out_.mutable_ranks());
    std::ranges::sort(changes);
    const double least_ns = changes[changes.size() / 8].first;
    const double most_ns = changes.back().first - least_ns;
    if (std::abs(out_.change()) >= 0.02 && most_ns >= 0.5 * std::abs(difference_ns_)) {
      for (const auto& [change_ns, rank] : changes) {
        if (change_ns - least_ns >= 0.7 * most_ns) culprits_.push_back(rank);
      }
    }
    std::ranges::sort(culprits_);
    if (culprits_.size() == 1) out_.set_rank(culprits_[0]);
    Ledger parts;
    for (const bool after : {false, true}) {
      const std::vector<uint32_t> chosen = RanksToLookInto(sides_[after]);
      for (const uint32_t rank : chosen) {
        for (size_t part = 0; part < kParts; ++part)
          parts.Add(after, std::string(kPartNames[part]),
                    sides_[after].ranks[rank][part] / static_cast<double>(chosen.size()));
      }
    }
    parts.Write(direction_, *out_.mutable_parts());
    if (!out_.parts().empty()) out_.set_cause(out_.parts(0).name());
  }

  // The culprits, or all if the side has none of them.
  std::vector<uint32_t> RanksToLookInto(const Side& side) const {
    std::vector<uint32_t> ranks;
    std::ranges::copy_if(culprits_, std::back_inserter(ranks),
                         [&](uint32_t rank) { return side.ranks.contains(rank); });
    if (!ranks.empty()) return ranks;
    for (const auto& rank : side.ranks) ranks.push_back(rank.first);
    return ranks;
  }

  std::string CulpritsInWords() const {
    for (const auto& [stage, ranks] : sides_[1].stages) {
      if (ranks.size() > 1 && ranks == culprits_)
        return fmt::format("pipeline stage {} ({})", stage, RanksInWords(ranks));
    }
    return RanksInWords(culprits_);
  }

  absl::Status LookInto(bool after) {
    Side& side = sides_[after];
    pb::Filter filter = side.view->filter();
    if (!culprits_.empty()) {
      const std::vector<uint32_t> ranks = RanksToLookInto(side);
      filter.mutable_ranks()->Assign(ranks.begin(),
                                     ranks.begin() + std::min<ptrdiff_t>(std::ssize(ranks), 4));
    }
    // A whole job's first step holds its warm-up.
    const size_t skipped = side.periods.size() > 3 && !side.view->limits_steps();
    const JobPeriod& first = side.periods[std::max(
        side.periods.size() - std::min(side.periods.size(), kMostSteps), skipped)];
    filter.set_first_step(
        first.attempt == side.periods.back().attempt ? first.number : side.periods.front().number);
    const JobView view = LowestRanks(side.view->With(std::move(filter)), 4);

    double steps = 0;
    HostSums host;
    double period_ns = 0;
    RETURN_IF_ERROR(view.ForEachStep([&](const Roster::Entry&, const pb::Step& step) {
      if (step.has_logged()) return;
      ++steps;
      period_ns += static_cast<double>(PeriodNs(step));
      host.AddPhases(step);
      host.AddCounts(step);
      for (const pb::DeviceFigures& device : step.devices()) {
        side.throttle_reasons |= device.throttle_reasons();
        if (device.has_sm_clock_mhz()) side.clocks_mhz.push_back(device.sm_clock_mhz());
      }
    }));
    if (steps == 0) return absl::OkStatus();
    for (const auto& [name, share] : host.PhaseShares())
      phases_.Add(after, std::string(name), share * period_ns / steps);
    for (const auto& [name, rate] : host.Throughput()) {
      pb::Reading& reading =
          *(after ? out_.mutable_after() : out_.mutable_before())->add_throughput();
      reading.set_name(name);
      reading.set_value(rate * static_cast<double>(std::max<size_t>(side.ranks.size(), 1)));
    }
    RETURN_IF_ERROR(ForEachName(
        view, TotalsOf::kWork,
        [&](const pb::Shape& shape, const NameTotal& total, const pb::Launch*) {
          kernels_.Add(after, Demangled(shape.name()), static_cast<double>(total.total_ns) / steps,
                       static_cast<double>(total.calls) / steps);
        }));
    return ForEachName(view, TotalsOf::kOps,
                       [&](const pb::Shape& shape, const NameTotal& total, const pb::Launch*) {
                         if (IsWork(shape.role())) return;
                         (IsRuntimeCall(shape.role()) ? calls_ : ops_)
                             .Add(after, shape.name(),
                                  static_cast<double>(total.total_ns - total.nested_ns) / steps,
                                  static_cast<double>(total.calls) / steps);
                       });
  }

  absl::Status AddDeviceNotes() {
    for (const auto& [bit, name] : kThrottleReasons) {
      if ((sides_[1].throttle_reasons & ~sides_[0].throttle_reasons & bit) != 0)
        out_.add_device_notes(fmt::format("The GPU began to be throttled: {}.", name));
    }
    if (!sides_[0].clocks_mhz.empty() && !sides_[1].clocks_mhz.empty()) {
      const double before = Median(sides_[0].clocks_mhz), after = Median(sides_[1].clocks_mhz);
      if (std::abs(after - before) >= 0.03 * before)
        out_.add_device_notes(
            fmt::format("The GPU's clock went from {:.0f} to {:.0f} MHz.", before, after));
    }
    // An error may come just before the steps that it slows.
    pb::Filter filter = sides_[1].view->filter();
    if (filter.has_first_step())
      filter.set_first_step(std::max(filter.first_step(), -kTimeLimit) - 2);
    ASSIGN_OR_RETURN(const pb::IncidentsResponse incidents,
                     AnswerIncidents(sides_[1].view->With(filter)));
    for (const pb::IncidentRow& row : incidents.incidents()) {
      if (row.incident().kind() == "xid" && out_.device_notes_size() < 8)
        out_.add_device_notes(fmt::format("Rank {} had {} in step {}.", row.rank(),
                                          row.incident().message(), row.step()));
    }
    return absl::OkStatus();
  }

  void AddTags() {
    std::set<std::string> keys;
    for (const Side& side : sides_) {
      for (const auto& tag : side.tags) keys.insert(tag.first);
    }
    for (const std::string& key : keys) {
      if (sides_[0].tags[key] == sides_[1].tags[key]) continue;
      pb::Comparison::Tag& tag = *out_.add_tags();
      tag.set_key(key);
      tag.set_before(sides_[0].tags[key]);
      tag.set_after(sides_[1].tags[key]);
    }
  }

  void Summarize() {
    std::string& words = *out_.mutable_summary();
    words =
        fmt::format("{} against {}, {} {}", HumanDuration(out_.after().period_ns()),
                    HumanDuration(out_.before().period_ns()), WholePercent(std::abs(out_.change())),
                    direction_ > 0 ? "longer" : "shorter");
    if (std::abs(out_.change()) < 0.02) {
      out_.clear_cause();
      words += '.';
      return;
    }
    if (!culprits_.empty()) words += ", because of " + CulpritsInWords();
    if (!out_.cause().empty()) words += fmt::format(", from {}", CauseInWords(out_.cause()));
    if (out_.cause() == "communication" && sides_[1].on_cpu) words += " or the backward pass";
    words += '.';
    // While a GPU is the cause, the host's calls only wait for it.
    const bool on_device =
        !out_.kernels().empty() &&
        (out_.cause() == "compute" || out_.cause() == "copy" || out_.cause() == "communication");
    const Change* largest = nullptr;
    for (const Changes* changes :
         on_device ? std::vector{&out_.kernels()} : std::vector{&out_.calls(), &out_.ops()}) {
      if (!changes->empty() && (largest == nullptr || direction_ * Difference((*changes)[0]) >
                                                          direction_ * Difference(*largest)))
        largest = &(*changes)[0];
    }
    if (largest != nullptr && direction_ * Difference(*largest) >= 0.4 * std::abs(difference_ns_)) {
      out_.set_culprit(largest->name());
      words += fmt::format(
          " {} accounts for {} of each step, ", ShortName(largest->name()),
          HumanDuration(std::min(std::abs(Difference(*largest)), std::abs(difference_ns_))));
      words += direction_ * largest->more_calls_ns() > direction_ * Difference(*largest) / 2
                   ? fmt::format("with {:.4g} calls against {:.4g}.", largest->after_calls(),
                                 largest->before_calls())
                   : fmt::format("with {} calls.", direction_ > 0 ? "slower" : "faster");
    }
    if (sides_[0].ranks.size() != sides_[1].ranks.size() && !out_.ranks().empty())
      words += fmt::format(" It has {} against {}.", Counted(sides_[1].ranks.size(), "rank"),
                           sides_[0].ranks.size());
    for (const std::string& note : out_.device_notes()) words.append(" ").append(note);
  }

  std::array<Side, 2> sides_;
  pb::Comparison& out_;
  const double difference_ns_;
  const double direction_;
  // The ranks that account for the change, ascending.
  std::vector<uint32_t> culprits_;
  Ledger phases_, kernels_, ops_, calls_;
};

}  // namespace

absl::StatusOr<pb::Comparison> Compare(const JobView& before, const JobView& after) {
  pb::Comparison comparison;
  const std::array outs = {comparison.mutable_before(), comparison.mutable_after()};
  std::array<absl::StatusOr<Side>, 2> sides;
  RETURN_IF_ERROR(InParallel(2, std::min(before.threads(), after.threads()), [&](size_t side) {
    sides[side] = ReadSide(side == 0 ? before : after, *outs[side]);
    return absl::OkStatus();
  }));
  for (const absl::StatusOr<Side>& side : sides) RETURN_IF_ERROR(side.status());
  comparison.set_simulated(before.IsSimulated() || after.IsSimulated());
  RETURN_IF_ERROR(Comparer({*std::move(sides[0]), *std::move(sides[1])}, comparison).Run());
  return comparison;
}

absl::StatusOr<pb::Comparison> AnswerDiff(const Snapshot& store, const pb::DiffRequest& request) {
  ASSIGN_OR_RETURN(const JobView before,
                   JobView::Open(store, request.before().job(), request.before().filter()));
  ASSIGN_OR_RETURN(const JobView after,
                   JobView::Open(store, request.after().job(), request.after().filter()));
  ASSIGN_OR_RETURN(pb::Comparison comparison, Compare(before, after));
  comparison.set_summary("The second's steps take " + comparison.summary());
  return comparison;
}

}  // namespace steptrace
