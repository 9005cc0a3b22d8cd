#include "cli/comparison_output.h"

#include "cli/report_output.h"
#include "cli/table.h"
#include "cli/terminal.h"
#include "cli/units.h"

namespace steptrace {
namespace {

using Change = pb::Comparison::Change;
using Changes = google::protobuf::RepeatedPtrField<Change>;

Record ChangeRecord(const Change& change) {
  const bool has_calls = change.before_calls() + change.after_calls() > 0;
  return Record()
      .Add("name", change.name())
      .Add("before_ns", std::llround(change.before_ns()))
      .Add("after_ns", std::llround(change.after_ns()))
      .Add("before_calls", change.before_calls(), has_calls)
      .Add("after_calls", change.after_calls(), has_calls)
      .Add("more_calls_ns", std::llround(change.more_calls_ns()), has_calls)
      .Add("slower_calls_ns",
           std::llround(change.after_ns() - change.before_ns() - change.more_calls_ns()),
           has_calls);
}

std::string SideJson(const pb::Comparison::Side& side) {
  Record record;
  record.Add("job", side.job())
      .Add("first_step", side.first_step())
      .Add("last_step", side.last_step())
      .Add("steps", side.steps())
      .Add("period_ns", side.period_ns());
  AddReadings("per_second", side.throughput(), 1, record);
  return record.Json();
}

std::string Signed(double ns) {
  return std::abs(ns) < 1 ? "" : (ns < 0 ? "-" : "+") + HumanDuration(std::abs(ns));
}

// Changes of under a hundredth of a step are left out.
void PrintChanges(const std::string& title, const Changes& changes, double least_ns,
                  const ReportStyle& style) {
  Table table({{"BEFORE"},
               {"AFTER"},
               {"CHANGE"},
               {"CALLS", Table::Column::kNumber, 1},
               {"MORE CALLS", Table::Column::kNumber, 2},
               {"SLOWER CALLS", Table::Column::kNumber, 2},
               {title, Table::Column::kLongText}});
  int rows = 0;
  for (const Change& change : changes) {
    const double difference_ns = change.after_ns() - change.before_ns();
    if (std::abs(difference_ns) < least_ns || (style.limit > 0 && rows == style.limit)) continue;
    const bool has_calls = change.before_calls() + change.after_calls() > 0;
    table.AddRow(
        {HumanDuration(change.before_ns()), HumanDuration(change.after_ns()), Signed(difference_ns),
         has_calls ? fmt::format("{:.4g} → {:.4g}", change.before_calls(), change.after_calls())
                   : "",
         Signed(change.more_calls_ns()),
         has_calls ? Signed(difference_ns - change.more_calls_ns()) : "", change.name()});
    ++rows;
  }
  if (rows == 0) return;
  Print("\n");
  table.Print();
}

}  // namespace

Record ComparisonRecord(const pb::Comparison& comparison) {
  Record record;
  record.Add("change", comparison.change(), comparison.has_before())
      .Add("rank", comparison.rank(), comparison.has_rank())
      .Add("cause", comparison.cause(), !comparison.cause().empty())
      .Add("culprit", comparison.culprit(), !comparison.culprit().empty());
  if (!comparison.has_before()) return record;
  record.AddJson("before", SideJson(comparison.before()))
      .AddJson("after", SideJson(comparison.after()));
  for (const auto& [key, changes] : {std::pair{"ranks", &comparison.ranks()},
                                     {"parts", &comparison.parts()},
                                     {"phases", &comparison.phases()},
                                     {"kernels", &comparison.kernels()},
                                     {"ops", &comparison.ops()},
                                     {"runtime_calls", &comparison.calls()}}) {
    record.Add(key, RecordsOf(*changes, ChangeRecord));
  }
  return record
      .Add("device_notes", std::vector<std::string>(comparison.device_notes().begin(),
                                                    comparison.device_notes().end()))
      .Add("tags", RecordsOf(comparison.tags(), [](const pb::Comparison::Tag& tag) {
             return Record()
                 .Add("key", tag.key())
                 .Add("before", tag.before(), !tag.before().empty())
                 .Add("after", tag.after(), !tag.after().empty());
           }));
}

void PrintComparison(const pb::Comparison& comparison, const ReportStyle& style) {
  Table sides({{"JOB", Table::Column::kLongText},
               {"STEPS"},
               {"PERIOD"},
               {"THROUGHPUT", Table::Column::kText}});
  for (const pb::Comparison::Side* side : {&comparison.before(), &comparison.after()}) {
    std::string rates;
    for (const pb::Reading& rate : side->throughput())
      rates += (rates.empty() ? "" : ", ") + HumanRate(rate.value(), rate.name());
    sides.AddRow({side->job(), fmt::format("{}-{}", side->first_step(), side->last_step()),
                  HumanDuration(side->period_ns()), rates});
  }
  Print("\n");
  sides.Print();
  Table tags({{"TAG", Table::Column::kText},
              {"BEFORE", Table::Column::kLongText},
              {"AFTER", Table::Column::kLongText}});
  for (const pb::Comparison::Tag& tag : comparison.tags())
    tags.AddRow({tag.key(), tag.before(), tag.after()});
  if (!comparison.tags().empty()) Print("\n" + tags.Render(TerminalWidth()));
  const double least_ns = 0.01 * static_cast<double>(comparison.before().period_ns());
  const std::string of = comparison.has_rank() ? fmt::format(" OF RANK {}", comparison.rank()) : "";
  if (comparison.has_rank())
    PrintChanges("RANK, LESS ITS WAITS", comparison.ranks(), least_ns, style);
  for (const auto& [title, changes] : {std::pair{"PART", &comparison.parts()},
                                       {"PHASE", &comparison.phases()},
                                       {"KERNEL", &comparison.kernels()},
                                       {"OP", &comparison.ops()},
                                       {"RUNTIME CALL", &comparison.calls()}}) {
    PrintChanges(title + of, *changes, least_ns, style);
  }
}

}  // namespace steptrace
