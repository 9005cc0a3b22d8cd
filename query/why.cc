#include "analysis/trends.h"
#include "analysis/wording.h"
#include "query/answers.h"
#include "query/comparison.h"
#include "query/rank_steps.h"
#include "trace/sorting.h"
#include "trace/status.h"

namespace steptrace {
namespace {

using Periods = std::span<const JobPeriod>;

// The steps on each side of a shift that are compared.
constexpr size_t kCompared = 64;

// Of the steps in the attempt of `anchor`, which is among them.
JobView ViewOf(const JobView& view, Periods steps, const JobPeriod& anchor) {
  pb::Filter filter = view.filter();
  filter.mutable_attempts()->Clear();
  filter.add_attempts(anchor.attempt);
  Interval numbers;
  for (const JobPeriod& step : steps) {
    if (step.attempt == anchor.attempt) numbers.Extend({step.number, step.number});
  }
  filter.set_first_step(numbers.start);
  filter.set_last_step(numbers.end);
  return view.With(std::move(filter));
}

absl::Status Explain(const JobView& view, Periods before, Periods after, const std::string& subject,
                     pb::WhyResponse& response) {
  before = before.last(std::min(before.size(), kCompared));
  after = after.first(std::min(after.size(), kCompared));
  ASSIGN_OR_RETURN(pb::Comparison comparison, Compare(ViewOf(view, before, before.back()),
                                                      ViewOf(view, after, after.front())));
  response.set_verdict("slower");
  response.set_first_slow_step(after.front().number);
  response.set_attempt(after.front().attempt);
  response.set_summary(subject + comparison.summary());
  response.mutable_comparison()->Swap(&comparison);
  return absl::OkStatus();
}

std::vector<double> LengthsOf(Periods steps) {
  std::vector<double> lengths;
  lengths.reserve(steps.size());
  for (const JobPeriod& step : steps) lengths.push_back(step.period_ns);
  return lengths;
}

// "step 7", or in a job that has restarted, "step 7 of attempt 2".
std::string StepInWords(Periods all, size_t at) {
  return fmt::format("step {}{}", all[at].number,
                     all.front().attempt == all.back().attempt
                         ? ""
                         : fmt::format(" of attempt {}", all[at].attempt));
}

// Empty unless the steps before `end` had got slower themselves.
std::string EarlierShift(Periods all, size_t end) {
  const std::vector<double> lengths = LengthsOf(all.first(end));
  const std::optional<size_t> shift = FindSlowdown(lengths);
  if (!shift) return "";
  return fmt::format(" Steps had slowed already, from {} before {}.",
                     HumanDuration(Median(std::span(lengths).first(*shift))),
                     StepInWords(all, *shift));
}

// It is compared with the steps before it, or failing those, with the steps after.
absl::Status ExplainOneStep(const JobView& view, pb::WhyResponse& response) {
  pb::Filter filter = view.filter();
  const int64_t number = filter.first_step();
  filter.clear_first_step();
  filter.clear_last_step();
  const JobView whole = view.With(filter);
  ASSIGN_OR_RETURN(const std::vector<JobPeriod> periods, ReadPeriods(whole));
  const auto found =
      std::find_if(periods.rbegin(), periods.rend(),
                   [number](const JobPeriod& step) { return step.number == number; });
  if (found == periods.rend())
    return Error(Code::kNotFound, "{} has no whole step {}", view.job(), number);
  const size_t at = periods.rend() - found - 1;
  Periods others = Periods(periods).first(at);
  if (at < 3 && periods.size() - at - 1 > at)
    others = Periods(periods).subspan(at + 1, std::min(periods.size() - at - 1, kCompared));
  if (others.empty()) {
    response.set_summary("Cannot tell, because there is no other step to compare it with.");
    return absl::OkStatus();
  }
  const double usual_ns = Median(LengthsOf(others.last(std::min(others.size(), kCompared))));
  if (found->period_ns >= 1.1 * usual_ns)
    return Explain(whole, others, Periods(periods).subspan(at, 1),
                   fmt::format("Step {} took ", number), response);
  response.set_verdict("steady");
  response.set_summary(
      fmt::format(
          "Step {} took {}, apart from any checkpoint or evaluation, and the steps beside it {}.",
          number, HumanDuration(found->period_ns), HumanDuration(usual_ns)) +
      EarlierShift(periods, at + 1));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<pb::WhyResponse> AnswerWhy(const JobView& view) {
  RETURN_IF_ERROR(CheckMatches(view));
  pb::WhyResponse response;
  response.set_verdict("undecided");
  response.set_simulated(view.IsSimulated());
  if (const pb::Filter& filter = view.filter(); filter.has_first_step() && filter.has_last_step() &&
                                                filter.first_step() == filter.last_step()) {
    RETURN_IF_ERROR(ExplainOneStep(view, response));
    return response;
  }
  ASSIGN_OR_RETURN(const std::vector<JobPeriod> periods, ReadPeriods(view));
  const std::vector<double> lengths = LengthsOf(periods);
  if (const std::optional<size_t> shift = FindSlowdown(lengths)) {
    RETURN_IF_ERROR(Explain(view, Periods(periods).first(*shift), Periods(periods).subspan(*shift),
                            fmt::format("From {}, steps take ", StepInWords(periods, *shift)),
                            response));
    response.mutable_summary()->append(EarlierShift(periods, *shift));
  } else if (periods.empty() && OnlyLogs(view)) {
    response.set_summary("Cannot tell, because its log gives no step times.");
  } else if (periods.size() < 5) {
    response.set_summary(fmt::format("Cannot tell, because it has {}, and it takes five.",
                                     Counted(periods.size(), "whole step")));
  } else {
    const double usual_ns = Median(lengths);
    const JobPeriod& slowest = *std::max_element(
        periods.begin() + 1, periods.end(),
        [](const JobPeriod& a, const JobPeriod& b) { return a.period_ns < b.period_ns; });
    response.set_verdict("steady");
    response.set_summary(
        fmt::format("Its steps take {}, and have not got slower.", HumanDuration(usual_ns)));
    if (const auto stretch = FindSlowStretch(lengths)) {
      const auto [first, end] = *stretch;
      response.mutable_summary()->append(
          fmt::format(" From {0} to step {1} they took {2}, and `--steps -{1}` explains that.",
                      StepInWords(periods, first), periods[end - 1].number,
                      HumanDuration(Median(std::span(lengths).subspan(first, end - first)))));
    } else if (slowest.period_ns >= 1.5 * usual_ns) {
      response.mutable_summary()->append(
          fmt::format(" The slowest took {}, and `--steps {}` explains it.",
                      HumanDuration(slowest.period_ns), slowest.number));
    }
  }
  return response;
}

}  // namespace steptrace
