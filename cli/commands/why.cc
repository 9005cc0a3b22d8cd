#include "cli/commands/commands.h"
#include "cli/comparison_output.h"
#include "cli/terminal.h"

namespace steptrace {
namespace {

void PrintWhy(const pb::WhyResponse& why, const ReportStyle& style) {
  if (style.format != Format::kTable) {
    return PrintRecord(style.format,
                       Record()
                           .Add("verdict", why.verdict())
                           .Add("summary", why.summary())
                           .Add("first_slow_step", why.first_slow_step(), why.has_first_slow_step())
                           .Add("attempt", why.attempt(), why.has_first_slow_step())
                           .Append(ComparisonRecord(why.comparison()))
                           .Add("simulated", why.simulated()));
  }
  PrintParagraph(why.summary());
  if (why.has_comparison()) PrintComparison(why.comparison(), style);
  style.PrintFooter(0, why.simulated());
}

}  // namespace

std::unique_ptr<Command> MakeWhyCommand() {
  return std::make_unique<ReportCommand<pb::WhyResponse>>(PrintWhy, 5);
}

}  // namespace steptrace
