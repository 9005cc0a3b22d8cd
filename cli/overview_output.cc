#include <re2/re2.h>
#include <algorithm>
#include <map>

#include "absl/strings/str_join.h"
#include "cli/report_output.h"
#include "cli/step_output.h"
#include "cli/terminal.h"
#include "cli/units.h"
#include "trace/text.h"

namespace steptrace {
namespace {

constexpr size_t kHeadingWidth = 12;
constexpr int kListed = 4;

// Prints lines under headings, and folds those that are too long.
class Screen {
 public:
  void Line(std::string_view heading, std::string_view text) const {
    for (const std::string& line : Wrap(text, room_)) Row(std::exchange(heading, ""), line);
  }

  void ShortLine(std::string_view heading, std::string_view text) const {
    Row(heading, Shorten(text.substr(0, text.find_last_not_of(' ') + 1), room_));
  }

  size_t room() const { return room_; }

  static void Row(std::string_view heading, const std::string& line) {
    Print(Styled(Style::kBold, fmt::format("{:{}}", heading, kHeadingWidth)) + Printable(line) +
          '\n');
  }

 private:
  const size_t room_ = std::max<size_t>(TerminalWidth().value_or(100), 40) - kHeadingWidth;
};

void PrintStepTime(const pb::OverviewResponse::StepTime& time, const Screen& screen) {
  std::string text = HumanDuration(time.median_ns());
  if (time.min_ns() != time.max_ns()) {
    text +=
        fmt::format(" median, {} at the 95th percentile, {} to {}", HumanDuration(time.p95_ns()),
                    HumanDuration(time.min_ns()), HumanDuration(time.max_ns()));
  }
  screen.Line("Step time", text + (time.source() == pb::STEP_SOURCE_LOG ? ", from its log" : ""));
  if (time.periods_ns_size() < 3) return;
  const std::string line =
      Sparkline(std::span(time.periods_ns().data(), time.periods_ns_size()), kHeadingWidth + 10);
  screen.Line("Trend",
              line + (time.has_trend() ? fmt::format(" {:+.1f}%", 100 * time.trend()) : ""));
}

void PrintBreakdown(const pb::OverviewResponse::Breakdown& shares, const Screen& screen) {
  std::string_view heading = "Time goes";
  for (const auto& [name, share] : {std::pair{"compute", shares.compute()},
                                    {"communication", shares.exposed_comm()},
                                    {"copies", shares.exposed_copy()},
                                    {"input wait", shares.input_wait()},
                                    {"idle", shares.other_idle()}}) {
    if (share > 0)
      screen.ShortLine(std::exchange(heading, ""),
                       fmt::format("{:<14}{:>6} {}", name, Percent(share),
                                   Bar(share, std::min<size_t>(screen.room() - 21, 30))));
  }
  if (shares.compute() < 0.99 * shares.compute_of_step()) {
    screen.Line("", fmt::format("of all its time, {} of which lies between steps",
                                Percent(1 - shares.compute() / shares.compute_of_step())));
  }
  screen.Line("Utilization",
              fmt::format("{} busy and {} computing, of step time", Percent(shares.utilization()),
                          Percent(shares.compute_of_step())));
}

void PrintProgress(const pb::OverviewResponse& overview, const Screen& screen) {
  if (overview.epochs_begun() > 0) {
    const uint64_t open =
        overview.epochs_begun() - std::min(overview.epochs_begun(), overview.epochs_finished());
    screen.Line("Epochs", fmt::format("{} finished{}", overview.epochs_finished(),
                                      open > 0 ? fmt::format(", {} begun", open) : ""));
  }
  std::string text;
  for (const pb::OverviewResponse::Progress& progress : overview.progress()) {
    text += fmt::format("{}{} {:.6g}", text.empty() ? "" : ", ", progress.name(), progress.first());
    if (progress.first() != progress.last()) text += fmt::format(" → {:.6g}", progress.last());
  }
  if (!text.empty()) screen.Line("Logged", text);
}

void PrintLive(const pb::OverviewResponse& overview, const Screen& screen) {
  std::vector<std::string> rates;
  for (const pb::Reading& rate : overview.throughput())
    rates.push_back(HumanRate(rate.value(), rate.name()));
  if (!rates.empty()) screen.Line("Throughput", absl::StrJoin(rates, ", "));
  if (overview.has_goodput()) screen.Line("Goodput", Percent(overview.goodput()) + " of its time");
  std::vector<std::string> phases;
  for (const pb::OverviewResponse::HostShare& phase : overview.phases())
    phases.push_back(fmt::format("{} {}", phase.name(), Percent(phase.share())));
  if (!phases.empty()) screen.Line("Phases", absl::StrJoin(phases, ", "));
}

std::map<std::string, std::string> TagsOf(const pb::OverviewResponse& overview) {
  return {overview.tags().begin(), overview.tags().end()};
}

Record ShareRecord(const pb::OverviewResponse::HostShare& part) {
  return Record().Add("name", part.name()).Add("share", part.share());
}

// The command that the advice names, whole and on one line, so that it can be pasted.
void PrintCommand(const std::string& advice, const ReportStyle& style, const Screen& screen) {
  static const RE2 named("`steptrace (\\w+)`");
  std::string command;
  if (!RE2::PartialMatch(advice, named, &command)) return;
  if (!style.target_flags)
    return screen.Line("", "For that, `steptrace import` the same files with --data DIR.");
  Screen::Row("", command == "status" ? "steptrace status" + *style.target_flags
                                      : NextCommand(style.job, *style.target_flags, command));
}

void PrintScreen(const pb::OverviewResponse& overview, const ReportStyle& style) {
  const std::string& job = style.job;
  const Screen screen;
  screen.Line(
      "Job",
      fmt::format("{}: {}, {}{}", job, Counted(overview.ranks(), "rank"),
                  overview.has_capture_ns() ? "no steps found" : Counted(overview.steps(), "step"),
                  overview.attempts() > 1 ? ", " + Counted(overview.attempts(), "attempt") : ""));
  screen.Line("Verdict", overview.verdict());
  screen.Line("Try next", overview.advice());
  PrintCommand(overview.advice(), style, screen);
  Print("\n");
  if (!overview.tags().empty())
    screen.Line("Tags", absl::StrJoin(TagsOf(overview), ", ", absl::PairFormatter("=")));
  if (overview.partial())
    screen.Line("", "All its traced steps are partial, so these figures are incomplete.");
  if (overview.has_step_time()) PrintStepTime(overview.step_time(), screen);
  if (overview.has_capture_ns()) screen.Line("Length", HumanDuration(overview.capture_ns()));
  if (overview.has_breakdown()) PrintBreakdown(overview.breakdown(), screen);
  PrintLive(overview, screen);
  for (const pb::OverviewResponse::HostShare& part : overview.host_time()) {
    screen.ShortLine(&part == &overview.host_time(0) ? "Host ops" : "",
                     fmt::format("{:>6} {}", Percent(part.share()), part.name()));
  }
  if (overview.input().has_share())
    screen.Line("Input", Percent(overview.input().share()) + " of the time");

  std::vector<const pb::DeviceMemory*> fullest(overview.memory().pointer_begin(),
                                               overview.memory().pointer_end());
  std::ranges::stable_sort(fullest, std::greater(), &pb::DeviceMemory::peak_allocated_bytes);
  for (int at = 0; at < std::min(overview.memory_size(), kListed); ++at) {
    screen.Line(at == 0 ? "Memory" : "",
                fullest[at]->device() + ": " + DescribeMemory(*fullest[at]));
  }
  if (overview.memory_size() > kListed)
    screen.Line(
        "", fmt::format("and {} more: see `steptrace memory`", overview.memory_size() - kListed));
  PrintProgress(overview, screen);
  // The last are the likeliest to say why a job ended.
  const int first = std::max(overview.incidents_size() - kListed, 0);
  for (int at = first; at < overview.incidents_size(); ++at) {
    const pb::Incident& incident = overview.incidents(at).incident();
    screen.ShortLine(at == first ? "Incidents" : "", incident.kind() + ": " + incident.message());
  }
  if (first > 0)
    screen.Line("", fmt::format("and {} before these: see `steptrace incidents`", first));
  if (overview.simulated()) PrintSimulatedNotice();
}

}  // namespace

Record OverviewRecord(const pb::OverviewResponse& overview, const std::string& job) {
  const pb::OverviewResponse::StepTime& time = overview.step_time();
  const pb::OverviewResponse::Breakdown& shares = overview.breakdown();
  Record record;
  record.Add("job", job)
      .Add("ranks", overview.ranks())
      .Add("attempts", overview.attempts())
      .Add("steps", overview.steps());
  for (const auto& [key, ns] : {std::pair{"mean_duration_ns", time.mean_ns()},
                                {"min_duration_ns", time.min_ns()},
                                {"median_duration_ns", time.median_ns()},
                                {"p95_duration_ns", time.p95_ns()},
                                {"max_duration_ns", time.max_ns()}}) {
    record.Add(key, ns, overview.has_step_time());
  }
  record.Add("trend", time.trend(), time.has_trend())
      .Add("capture_ns", overview.capture_ns(), overview.has_capture_ns());
  for (const auto& [key, share] : {std::pair{"utilization", shares.utilization()},
                                   {"compute_share", shares.compute()},
                                   {"exposed_comm_share", shares.exposed_comm()},
                                   {"exposed_copy_share", shares.exposed_copy()},
                                   {"input_wait_share", shares.input_wait()},
                                   {"other_idle_share", shares.other_idle()}}) {
    record.Add(key, share, overview.has_breakdown());
  }
  std::vector<std::string> idle;
  for (const pb::DevicePlacement& device : overview.idle_devices()) idle.push_back(device.device());
  record.Add("input_share", overview.input().share(), overview.input().has_share())
      .Add("epochs_begun", overview.epochs_begun(), overview.epochs_begun() > 0)
      .Add("epochs_finished", overview.epochs_finished(), overview.epochs_begun() > 0)
      .Add("logged", RecordsOf(overview.progress(),
                               [](const pb::OverviewResponse::Progress& progress) {
                                 return Record()
                                     .Add("name", progress.name())
                                     .Add("first", progress.first())
                                     .Add("last", progress.last());
                               }))
      .Add("host_time", RecordsOf(overview.host_time(), ShareRecord))
      .Add("memory", RecordsOf(overview.memory(), DeviceMemoryRecord))
      .Add("idle_devices", idle)
      .Add("incidents", RecordsOf(overview.incidents(), IncidentRecord))
      .Add("partial", overview.partial())
      .Add("simulated", overview.simulated())
      .Add("verdict", overview.verdict())
      .Add("advice", overview.advice());
  if (!overview.phases().empty()) record.Add("phases", RecordsOf(overview.phases(), ShareRecord));
  if (overview.has_goodput()) record.AddJson("goodput", JsonNumber(overview.goodput()));
  AddReadings("per_second", overview.throughput(), 1, record);
  std::vector<std::string> tags;
  for (const auto& [key, value] : TagsOf(overview))
    tags.push_back(JsonString(key) + ": " + JsonString(value));
  if (!tags.empty()) record.AddJson("tags", '{' + absl::StrJoin(tags, ", ") + '}');
  return record;
}

void PrintOverview(const pb::OverviewResponse& overview, const ReportStyle& style) {
  if (style.format == Format::kTable) return PrintScreen(overview, style);
  PrintRecord(style.format, OverviewRecord(overview, style.job));
}

}  // namespace steptrace
