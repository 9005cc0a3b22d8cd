#include "cli/web/moment.h"

#include <algorithm>

#include "absl/time/time.h"
#include "cli/units.h"
#include "cli/web/html.h"
#include "query/answers.h"
#include "query/rank_steps.h"
#include "trace/flaws.h"
#include "trace/status.h"
#include "trace/text.h"

namespace steptrace {
namespace {

constexpr size_t kSteps = 20;
constexpr int kKernels = 10;

using Rows = std::vector<pb::StepRow>;

Html TableRow(std::string_view cell, std::initializer_list<Html> values) {
  Html cells;
  for (const Html& value : values) cells += Tag(cell, {value});
  return Tag("tr", {cells});
}

Html Meter(double share) {
  return Html::Element("meter", {{"value", fmt::format("{:.3f}", share)}}, {Percent(share)});
}

std::string Utc(const char* format, int64_t ns) {
  return absl::FormatTime(format, absl::FromUnixNanos(ns), absl::UTCTimeZone());
}

absl::StatusOr<Rows> RowsOf(const Snapshot& store, const pb::StepsRequest& request) {
  Rows rows;
  RETURN_IF_ERROR(AnswerSteps(store, request, [&](const pb::StepsResponse& page) {
    rows.append_range(page.rows());
    return absl::OkStatus();
  }));
  return rows;
}

pb::Filter FilterOf(const pb::StepRow& row) {
  pb::Filter filter;
  filter.add_attempts(row.attempt());
  filter.set_first_step(row.step().number());
  filter.set_last_step(row.step().number());
  return filter;
}

int64_t PeriodOf(const pb::StepRow& row) { return PeriodNs(row.step()); }

// Keeps a row for each of the longest steps, with the gap before them counted.
void Offer(const Roster::Entry& capture, const pb::Step& step, Rows& rows) {
  if (rows.size() == kSteps && PeriodNs(step) <= PeriodOf(rows.back())) return;
  const auto same = std::ranges::find_if(rows, [&](const pb::StepRow& row) {
    return row.attempt() == capture.attempt && row.step().number() == step.number();
  });
  if (same != rows.end() && PeriodNs(step) <= PeriodOf(*same)) return;
  if (same != rows.end()) rows.erase(same);
  const auto place = std::ranges::upper_bound(rows, PeriodNs(step), std::greater(), PeriodOf);
  *rows.insert(place, RowOf(capture))->mutable_step() = step;
  if (rows.size() > kSteps) rows.pop_back();
}

// The index knows every rank's longest steps, and no gaps. Ranks keep in step, so a few give those.
absl::StatusOr<Rows> SlowestSteps(const Snapshot& store, const Moment& moment) {
  pb::Filter filter;
  if (moment.end_ns) {
    filter.set_since_ns(*moment.end_ns - moment.span_ns);
    filter.set_until_ns(*moment.end_ns);
  }
  ASSIGN_OR_RETURN(const JobView view, JobView::Open(store, moment.job, filter));
  ASSIGN_OR_RETURN(const std::vector<StepRef> longest,
                   view.SelectTop(JobView::Order::kSlowest, kSteps));
  filter = LowestRanks(view, 4).filter();
  for (const StepRef& step : longest) filter.add_ranks(step.capture->rank);
  Rows rows;
  RETURN_IF_ERROR(view.With(filter).ForEachStep(
      [&](const Roster::Entry& capture, const pb::Step& step) { Offer(capture, step, rows); }));
  return rows;
}

Html::Pairs QueryOf(const Moment& moment) {
  if (!moment.end_ns) return {{"job", moment.job}};
  return {{"job", moment.job},
          {"at", std::to_string(std::max<int64_t>(*moment.end_ns / kMillisecond, 0))},
          {"span", std::to_string(moment.span_ns / kMillisecond)}};
}

Html::Pairs WithStep(Html::Pairs query, const pb::StepRow& row) {
  query.emplace_back("attempt", std::to_string(row.attempt()));
  query.emplace_back("step", std::to_string(row.step().number()));
  return query;
}

Html TimelineControls(const Moment& moment, const pb::StepRow& row) {
  const pb::Step& step = row.step();
  if (step.has_logged()) return "It is from a log, so it has no timeline.";
  if (step.summary_only()) return "It was not sampled, so it has no timeline.";
  if (row.events_expired()) return "Retention has deleted its events, so it has no timeline.";
  const std::string url =
      Url("timeline", WithStep({{"job", moment.job}, {"rank", std::to_string(row.rank())}}, row));
  Html controls = Html::Element(
      "button",
      {{"data-timeline", url},
       {"data-perfetto", moment.perfetto},
       {"data-title", fmt::format("{}, step {}, rank {}", moment.job, step.number(), row.rank())}},
      {fmt::format("Open rank {} in Perfetto", row.rank())});
  controls += Html::Element(
      "a",
      {{"href", url}, {"download", fmt::format("step-{}-rank-{}.json", step.number(), row.rank())}},
      {"Download"});
  return controls;
}

std::string FiguresOf(const pb::StepRow& row) {
  const pb::Step& step = row.step();
  std::string text =
      fmt::format("Rank {}{}{}", row.rank(), row.host().empty() ? "" : " on ", row.host());
  if (step.gap_ns() > step.duration_ns() / 10)
    text += " · gap before it " + HumanDuration(step.gap_ns());
  if (step.has_input_wait_ns()) text += " · input wait " + HumanDuration(step.input_wait_ns());
  for (const pb::DeviceFigures& device : step.devices()) {
    if (!device.has_work()) continue;
    text += fmt::format(" · {} computes {}, exposed communication {}", DeviceName(DeviceOf(device)),
                        Percent(Share(device.work().compute_ns(), step.duration_ns())),
                        Percent(Share(device.work().exposed_comm_ns(), step.duration_ns())));
  }
  return text;
}

// It names no rank: those that wait for a slow one take as long as it does.
Html StepsTable(const Moment& moment, const Rows& rows) {
  Html table = TableRow("th", {"Step", "Attempt", "Started, UTC", "Time", "Period", "", ""});
  for (const pb::StepRow& row : rows) {
    const pb::Step& step = row.step();
    table +=
        TableRow("td", {Html::Element("a", {{"href", Url("steps", WithStep(QueryOf(moment), row))}},
                                      {std::to_string(step.number())}),
                        std::to_string(row.attempt()),
                        row.clock() == pb::CLOCK_EPOCH ? Utc("%H:%M:%E3S", step.start_ns()) : "",
                        step.duration_ns() > 0 ? HumanDuration(step.duration_ns()) : "",
                        PeriodOf(row) > 0 ? HumanDuration(PeriodOf(row)) : "",
                        Meter(Share(PeriodOf(row), PeriodOf(rows[0])).value_or(0)),
                        IsPartial(step) ? "partial" : ""});
  }
  return Tag("table", {table}, "steps");
}

absl::StatusOr<Html> KernelsTable(const Snapshot& store, const std::string& job,
                                  const pb::StepRow& row) {
  pb::KernelsRequest request;
  request.set_job(job);
  *request.mutable_filter() = FilterOf(row);
  request.mutable_filter()->add_ranks(row.rank());
  ASSIGN_OR_RETURN(const pb::KernelsResponse response, AnswerKernels(store, request));
  if (response.kernels().empty()) return Html();
  Html table = TableRow("th", {"Total", "", "Calls", "Name"});
  for (int at = 0; at < std::min(response.kernels_size(), kKernels); ++at) {
    const pb::KernelRow& kernel = response.kernels(at);
    table +=
        TableRow("td", {HumanDuration(static_cast<double>(kernel.total_ns())),
                        Meter(Share(kernel.total_ns(), response.kernels(0).total_ns()).value_or(0)),
                        HumanCount(kernel.calls()), Tag("code", {kernel.name()})});
  }
  Html section = Tag("h2", {"Its longest kernels"});
  return section += Tag("table", {table}, "kernels");
}

// Of the rank that is to blame, if one is.
absl::StatusOr<Html> Explanation(const Snapshot& store, const Moment& moment, pb::StepRow row,
                                 bool is_slowest) {
  pb::StepsRequest request;
  request.set_job(moment.job);
  *request.mutable_filter() = FilterOf(row);
  ASSIGN_OR_RETURN(const JobView view, JobView::Open(store, moment.job, request.filter()));
  const pb::WhyResponse why = AnswerWhy(view).value_or(pb::WhyResponse());
  const bool blames = why.verdict() == "slower" && why.comparison().has_rank();
  request.mutable_filter()->add_ranks(blames ? why.comparison().rank() : row.rank());
  request.set_slowest(1);
  request.set_timelines(1);
  ASSIGN_OR_RETURN(const Rows rows, RowsOf(store, request));
  if (!rows.empty()) row = rows[0];
  Html section = Tag(
      "h2", {fmt::format("Step {}{}", row.step().number(), is_slowest ? " was the slowest" : "")});
  section += Tag("p", {why.summary()});
  section += Tag("p", {FiguresOf(row)}, "faint rank");
  section += Tag("p", {TimelineControls(moment, row)});
  ASSIGN_OR_RETURN(const Html kernels, KernelsTable(store, moment.job, row));
  section += kernels;
  section += Tag("h2", {"To go further"});
  const std::string word = ShellWord(moment.job);
  for (const std::string& command :
       {fmt::format("step {} {}", word, row.step().number()), "stragglers " + word, "why " + word})
    section += Tag("pre", {"steptrace " + command});
  return section;
}

Html Navigation(const Moment& moment) {
  Html links;
  const auto add = [&](const char* label, std::optional<int64_t> end_ns, int64_t span_ns) {
    links += Html::Element("a", {{"href", Url("steps", QueryOf({moment.job, end_ns, span_ns}))}},
                           {label});
  };
  if (moment.end_ns) {
    add("Earlier", *moment.end_ns - moment.span_ns, moment.span_ns);
    add("Later", *moment.end_ns + moment.span_ns, moment.span_ns);
    const int64_t span_ns = std::min(moment.span_ns, kTimeLimit / 16);
    add("Wider", *moment.end_ns + 2 * span_ns, 5 * span_ns);
    add("Latest", std::nullopt, 0);
  }
  links += Html::Element("a", {{"href", "."}}, {"All jobs"});
  return Tag("nav", {links});
}

// Moves the moment back to the last step that began before its end. Steps that cannot be placed in
// time leave it with no end.
absl::Status GoToLatest(const Snapshot& store, Moment& moment) {
  pb::StepsRequest request;
  request.set_job(moment.job);
  request.set_latest(1);
  if (moment.end_ns) request.mutable_filter()->set_until_ns(*moment.end_ns);
  ASSIGN_OR_RETURN(const Rows rows, RowsOf(store, request));
  moment.end_ns.reset();
  if (!rows.empty() && rows[0].clock() == pb::CLOCK_EPOCH)
    moment.end_ns = EndNs(rows[0].step()) + kMillisecond;
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::string> ShowMoment(const Snapshot& store, Moment moment) {
  Html body = Tag("h1", {moment.job});
  Rows rows;
  if (moment.end_ns) {
    ASSIGN_OR_RETURN(rows, SlowestSteps(store, moment));
  }
  if (rows.empty()) {
    if (moment.end_ns) {
      body += Tag("p",
                  {fmt::format("No stored step lies in the {} before {} UTC, by its rank's clock.",
                               HumanDuration(moment.span_ns), Utc("%F %T", *moment.end_ns))},
                  "note");
    }
    RETURN_IF_ERROR(GoToLatest(store, moment));
    ASSIGN_OR_RETURN(rows, SlowestSteps(store, moment));
  }
  body += Tag("p",
              {moment.end_ns ? fmt::format("From {} to {} UTC.",
                                           Utc("%F %T", *moment.end_ns - moment.span_ns),
                                           Utc("%F %T", *moment.end_ns))
                             : "The whole job.",
               !rows.empty() && rows[0].simulated() ? " It is simulated." : ""},
              "faint");
  body += Navigation(moment);
  if (rows.empty()) return Document(moment.job, body += Tag("p", {"It has no steps."}));
  const bool is_timed = PeriodOf(rows[0]) > 0;
  auto chosen = std::ranges::find_if(rows, [&](const pb::StepRow& row) {
    return moment.chosen == std::pair<int64_t, int64_t>(row.attempt(), row.step().number());
  });
  if (chosen == rows.end()) chosen = rows.begin();
  ASSIGN_OR_RETURN(const Html explanation,
                   Explanation(store, moment, *chosen, is_timed && chosen == rows.begin()));
  body += Tag("main",
              {Tag("section", {Tag("h2", {is_timed ? "The slowest steps" : "Some of its steps"}),
                               StepsTable(moment, rows)}),
               Tag("section", {explanation})});
  body += Html::Element("p", {{"id", "trouble"}, {"role", "alert"}}, {""});
  return Document(moment.job, body);
}

}  // namespace steptrace
