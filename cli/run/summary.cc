#include "cli/run/summary.h"

#include "cli/query_client.h"
#include "cli/terminal.h"
#include "cli/units.h"
#include "trace/status.h"

namespace steptrace {

void TellSummary(const Target& target, const std::string& job, const std::string& host,
                 int64_t since_ns) {
  pb::ReportRequest request;
  request.set_job(job);
  request.mutable_filter()->add_hosts(host);
  request.mutable_filter()->set_since_ns(since_ns);
  pb::OverviewResponse overview;
  if (const absl::Status status = Ask(target, request, overview); !status.ok()) {
    // The collector has just taken the job. With no token, it is TLS that keeps this process out.
    const bool kept_out = absl::IsPermissionDenied(status) || absl::IsUnauthenticated(status) ||
                          (absl::IsUnavailable(status) && target.data.empty() &&
                           target.credentials.token_file.empty());
    return Tell(
        "steptrace",
        kept_out ? fmt::format("{} is stored. A summary needs the role read.", job)
                 : fmt::format("{} is stored, but there is no summary: {}", job, Message(status)));
  }
  std::string line = fmt::format("{}: {}, ", job, Counted(overview.ranks(), "rank"));
  if (overview.has_step_time()) {
    line += fmt::format("{} of {} on average", Counted(overview.steps(), "step"),
                        HumanDuration(overview.step_time().mean_ns()));
    if (overview.has_breakdown())
      line += fmt::format(", {} compute", Percent(overview.breakdown().compute()));
    if (overview.input().has_share())
      line += fmt::format(", {} input", Percent(overview.input().share()));
    for (const pb::Reading& rate : overview.throughput())
      line += ", " + HumanRate(rate.value(), rate.name());
  } else {
    line += "no steps. If it trains without an Optimizer, call steptrace.mark_step() in its loop";
  }
  Tell("steptrace", line + '.');
  if (const auto reason = overview.tags().find("no_device_data"); reason != overview.tags().end())
    Tell("steptrace",
         fmt::format("Some or all steps have no GPU data, because {}.", reason->second));
  if (!overview.incidents().empty()) {
    const pb::IncidentRow& first = overview.incidents(0);
    Tell("steptrace",
         fmt::format("{}{}: {}.",
                     overview.incidents_size() == 1
                         ? "An incident"
                         : fmt::format("The first of {} incidents", overview.incidents_size()),
                     first.has_rank() ? fmt::format(", in rank {}", first.rank()) : "",
                     first.incident().message()));
  }
  if (overview.has_step_time()) Tell("steptrace", overview.verdict());
  Tell("steptrace", "Next: " + NextCommand(job, target.Flag()));
}

}  // namespace steptrace
