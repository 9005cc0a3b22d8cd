#include "trace/status.h"

#include "cli/commands/commands.h"
#include "cli/members_output.h"
#include "cli/query_client.h"
#include "cli/report_output.h"
#include "cli/shared_flags.h"
#include "cli/table.h"
#include "cli/terminal.h"
#include "cli/units.h"
#include "trace/flaws.h"
#include "trace/text.h"

namespace steptrace {
namespace {

using Column = Table::Column;

Record StatusRecord(const pb::StatusResponse& status) {
  Record counters;
  for (const FlawInfo& flaw : AllFlaws())
    counters.Add(flaw.name, CountOf(flaw.flaw, status.flaws()));
  std::vector<Record> agents;
  for (const pb::Heartbeat& agent : status.agents()) {
    agents.emplace_back()
        .Add("agent", agent.agent())
        .Add("host", agent.host())
        .Add("last_heard", Rfc3339(agent.arrival_ns()))
        .Add("files_read", agent.files_read())
        .Add("spool_bytes", agent.spool_bytes())
        .Add("spool_cap_bytes", agent.spool_cap_bytes())
        .Add("ranks", RecordsOf(agent.ranks(), HeartbeatRecord));
  }
  Record record;
  record.Add("data", status.data())
      .Add("format_version", status.format_version())
      .Add("store_bytes", status.store_bytes())
      .Add("free_bytes", status.free_bytes())
      .Add("refusal", status.refusal(), !status.refusal().empty())
      .Add("jobs", status.jobs())
      .Add("captures", status.captures())
      .Add("steps", status.steps())
      .Add("events", status.events())
      .Append(counters)
      .Add("agents", agents);
  if (!status.members().empty())
    record.Add("collectors", RecordsOf(status.members(), MemberRecord));
  return record;
}

void PrintTables(const pb::StatusResponse& status) {
  Print(fmt::format("Store  {}\nDisk   {} used, {} free\nHolds  {}, {}, {}, {}\n",
                    Printable(status.data()), HumanBytes(status.store_bytes()),
                    HumanBytes(status.free_bytes()), Counted(status.jobs(), "job"),
                    Counted(status.captures(), "trace"), Counted(status.steps(), "step"),
                    Counted(status.events(), "event")));
  if (!status.refusal().empty())
    Print(Styled(Style::kRed, "Refusing new data: " + Printable(status.refusal())) + '\n');

  if (!status.members().empty()) PrintMembers(status.members());

  if (!status.agents().empty()) {
    Table agents({{"AGENT", Column::kLongText},
                  {"LAST HEARD"},
                  {"FILES READ"},
                  {"SPOOL"},
                  {"SPOOL CAP", Column::kNumber, 1}});
    for (const pb::Heartbeat& agent : status.agents()) {
      agents.AddRow({agent.agent(), Ago(agent.arrival_ns()), HumanCount(agent.files_read()),
                     HumanBytes(agent.spool_bytes()), HumanBytes(agent.spool_cap_bytes())});
    }
    Print("\n");
    agents.Print();
  }

  // In a cluster, more can be lost than these count.
  if (status.flaws().empty())
    return Print(status.members().empty() ? "\nNothing was repaired or lost.\n" : "");
  Table flaws({{"COUNTER", Column::kText}, {"COUNT"}, {"MEANS", Column::kLongText}});
  for (const pb::FlawCount& flaw : status.flaws()) {
    const FlawInfo& info = Describe(flaw.flaw());
    flaws.AddRow({std::string(info.name), HumanCount(flaw.count()), std::string(info.description)});
  }
  Print("\n");
  flaws.Print();
}

class StatusCommand : public Command {
 public:
  Flags Declare() override {
    Flags flags = {FormatFlag(format_)};
    AddTargetFlags(target_, flags);
    return flags;
  }

  absl::Status Run() override {
    ASSIGN_OR_RETURN(const pb::StatusResponse status, Ask(target_, pb::StatusRequest()));
    if (format_ == Format::kTable) {
      PrintTables(status);
    } else {
      PrintRecord(format_, StatusRecord(status));
    }
    return absl::OkStatus();
  }

 private:
  Format format_ = Format::kTable;
  Target target_;
};

}  // namespace

std::unique_ptr<Command> MakeStatusCommand() { return std::make_unique<StatusCommand>(); }

}  // namespace steptrace
