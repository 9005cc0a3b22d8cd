#include "cli/commands/commands.h"
#include "cli/report_output.h"

namespace steptrace {

std::unique_ptr<Command> MakeOverviewCommand() {
  return std::make_unique<ReportCommand<pb::OverviewResponse>>(PrintOverview, 0);
}

}  // namespace steptrace
