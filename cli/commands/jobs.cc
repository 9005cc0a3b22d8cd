#include <cmath>

#include "cli/commands/commands.h"
#include "cli/query_client.h"
#include "cli/shared_flags.h"
#include "cli/table.h"
#include "cli/terminal.h"
#include "cli/units.h"
#include "trace/status.h"
#include "trace/text.h"

namespace steptrace {
namespace {

Record JobRecord(const pb::JobRow& job) {
  const pb::StepSums& sums = job.sums();
  Record record;
  record.Add("job", job.job())
      .Add("ranks", job.ranks())
      .Add("attempts", job.attempts())
      .Add("steps", job.steps())
      .Add("events", job.events())
      .Add("dropped_events", job.dropped_events())
      .Add("expired_events", job.expired_events())
      .Add("expired_steps", job.expired_steps())
      .Add("bytes", job.bytes())
      .Add("mean_duration_ns", std::llround(Share(sums.duration_ns(), sums.steps()).value_or(0)),
           sums.steps() > 0)
      .Add("utilization", Share(sums.busy_ns(), sums.gpu_ns()))
      .Add("compute_share", Share(sums.compute_ns(), sums.gpu_ns()))
      .Add("peak_allocated_bytes", sums.peak_allocated_bytes(), sums.has_peak_allocated_bytes())
      .Add("partial", job.partial())
      .Add("incomplete_captures", job.incomplete_captures())
      .Add("last_arrival", Rfc3339(job.last_arrival_ns()))
      .Add("simulated", job.simulated());
  return record;
}

std::string Notes(const pb::JobRow& job) {
  std::string notes;
  if (job.simulated()) notes += ", simulated";
  if (job.attempts() > 1) notes += ", " + Counted(job.attempts(), "attempt");
  if (job.dropped_events() > 0) notes += ", " + Counted(job.dropped_events(), "event") + " dropped";
  if (job.expired_steps() > 0) {
    notes += ", older steps expired";
  } else if (job.expired_events() > 0) {
    notes += job.events() > 0 ? ", older events expired" : ", events expired";
  }
  if (job.partial()) notes += ", only partial steps";
  if (job.incomplete_captures() > 0)
    notes += ", " + Counted(job.incomplete_captures(), "trace") + " still arriving";
  return notes.empty() ? notes : notes.substr(2);
}

void PrintTable(const pb::JobsResponse& response) {
  using Column = Table::Column;
  Table table({{"JOB", Column::kText},
               {"RANKS"},
               {"STEPS"},
               {"MEAN TIME"},
               {"BUSY"},
               {"COMPUTE"},
               {"PEAK MEMORY", Column::kNumber, 1},
               {"EVENTS", Column::kNumber, 4},
               {"SIZE", Column::kNumber, 3},
               {"LAST DATA", Column::kNumber, 2},
               {"NOTES", Column::kLongText}});
  for (const pb::JobRow& job : response.jobs()) {
    const pb::StepSums& sums = job.sums();
    const std::optional<double> mean_ns = Share(sums.duration_ns(), sums.steps());
    table.AddRow({job.job(), HumanCount(job.ranks()), HumanCount(job.steps()),
                  mean_ns ? HumanDuration(*mean_ns) : "",
                  Percent(Share(sums.busy_ns(), sums.gpu_ns())),
                  Percent(Share(sums.compute_ns(), sums.gpu_ns())),
                  sums.has_peak_allocated_bytes() ? HumanBytes(sums.peak_allocated_bytes()) : "",
                  HumanCount(job.events()), HumanBytes(job.bytes()), Ago(job.last_arrival_ns()),
                  Notes(job)});
  }
  table.Print();
}

class JobsCommand : public Command {
 public:
  Flags Declare() override {
    return flags_.After({Switch("--names", "Print only their names, a line each.", names_)});
  }

  absl::Status Run() override {
    pb::JobsRequest request;
    *request.mutable_filter() = flags_.filter;
    ASSIGN_OR_RETURN(const pb::JobsResponse response, Ask(flags_.target, request));
    if (names_) {
      for (const pb::JobRow& job : response.jobs()) Print(Printable(job.job()) + '\n');
    } else if (flags_.format != Format::kTable) {
      PrintRecords(flags_.format, response.jobs(), JobRecord);
    } else if (response.jobs().empty()) {
      Tell("", flags_.filter.ByteSizeLong() > 0
                   ? "No job has a step that matches."
                   : "There are no jobs yet. Try `steptrace import PATH` or `steptrace simulate`.");
    } else {
      PrintTable(response);
    }
    return absl::OkStatus();
  }

 private:
  QueryFlags flags_;
  bool names_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeJobsCommand() { return std::make_unique<JobsCommand>(); }

}  // namespace steptrace
