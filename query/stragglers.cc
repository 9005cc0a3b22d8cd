#include <map>
#include <set>

#include "query/answers.h"
#include "query/rank_steps.h"
#include "trace/status.h"
#include "trace/step_checks.h"

namespace steptrace {
namespace {

using Response = pb::StragglersResponse;

// What a link carries, for each byte of a rank's input.
double BusFactor(std::string_view kind, double ranks) {
  if (kind.contains("allreduce")) return 2 * (ranks - 1) / ranks;
  return kind.contains("allgather") ? ranks - 1 : (ranks - 1) / ranks;
}

// The last rank to join has the shortest duration, so the ranks that wait least are enough.
absl::Status AddTransfers(const JobView& view, const RankSteps& read, Response& response) {
  constexpr size_t kMostRanks = 64;
  const auto last = std::find_if(read.steps.rbegin(), read.steps.rend(),
                                 [](const StepOfRanks& step) { return step.rows.size() > 1; });
  if (last == read.steps.rend()) return absl::OkStatus();
  std::vector<StepOfRanks::Row> rows = last->rows;
  std::ranges::sort(rows, {}, [](const StepOfRanks::Row& row) { return row.parts[kWait]; });
  pb::Filter filter;
  for (size_t at = 0; at < std::min(rows.size(), kMostRanks); ++at)
    filter.add_ranks(read.members[rows[at].member].rank);
  filter.add_attempts(last->attempt);
  filter.set_first_step(last->number);
  filter.set_last_step(last->number);

  // By group, kind and size: the shortest duration of each call, in order.
  using Series =
      std::map<std::tuple<std::string, std::string, std::optional<int64_t>>, std::vector<int64_t>>;
  Series shortest;
  const JobView chosen = view.With(filter);
  ASSIGN_OR_RETURN(const std::vector<StepRef> steps, chosen.Select());
  for (const StepRef& step : steps) {
    ASSIGN_OR_RETURN(const pb::StepRun run, chosen.RunOf(step));
    ASSIGN_OR_RETURN(const pb::StepDetails details, OpenDetails(run));
    Series own;
    for (const pb::Collective& call :
         details.steps(static_cast<int>(step.position)).collectives()) {
      if (FinishesTogether(call.kind()))
        own[{call.group(), call.kind(),
             call.has_bytes() ? std::optional(call.bytes()) : std::nullopt}]
            .push_back(call.duration_ns());
    }
    for (const auto& [key, durations] : own) {
      std::vector<int64_t>& known = shortest.try_emplace(key, durations).first->second;
      for (size_t at = 0; known.size() == durations.size() && at < known.size(); ++at)
        known[at] = std::min(known[at], durations[at]);
    }
  }
  std::map<std::string_view, std::set<uint32_t>> groups;
  for (const Roster::Entry& capture : view.roster().entries()) {
    for (const pb::Group& group : capture.state.groups()) groups[group.name()].insert(capture.rank);
  }
  for (const auto& [key, durations] : shortest) {
    const auto& [group, kind, bytes] = key;
    Response::Transfer& transfer = *response.add_transfers();
    double total_ns = 0;
    for (const int64_t ns : durations) total_ns += static_cast<double>(ns);
    transfer.set_group(group);
    transfer.set_kind(kind);
    transfer.set_ranks(static_cast<uint32_t>(groups[group].size()));
    transfer.set_calls(static_cast<uint32_t>(durations.size()));
    transfer.set_transfer_ns(static_cast<int64_t>(total_ns / transfer.calls()));
    if (bytes) transfer.set_bytes(*bytes);
    if (bytes && transfer.ranks() > 1 && transfer.transfer_ns() > 0)
      transfer.set_bus_bytes_per_second(static_cast<double>(*bytes) *
                                        BusFactor(kind, transfer.ranks()) * transfer.calls() *
                                        kSecond / total_ns);
  }
  auto& transfers = *response.mutable_transfers();
  std::stable_sort(transfers.pointer_begin(), transfers.pointer_end(),
                   [](const auto* a, const auto* b) {
                     return static_cast<double>(a->transfer_ns()) * a->calls() >
                            static_cast<double>(b->transfer_ns()) * b->calls();
                   });
  return absl::OkStatus();
}

absl::StatusOr<Response> Judge(const JobView& view, const RankSteps& read) {
  uint32_t missing = 0;
  if (const std::vector<const Roster::Entry*> captures = view.Captures(); !captures.empty()) {
    ASSIGN_OR_RETURN(const pb::CaptureDetails details,
                     view.store().Details(view.job(), captures.back()->state.id()));
    missing = details.world_size() - std::min<uint32_t>(details.world_size(), read.members.size());
  }
  Response response = FindStragglers(read.members, read.steps, read.weight, missing);
  if (OnlyLogs(view))
    response.set_summary("Cannot tell, because a log does not say how long each rank waits.");
  if (read.members.size() == 1 &&
      (!view.filter().ranks().empty() || !view.filter().hosts().empty()))
    response.set_summary("Cannot tell, because the filter leaves one rank.");
  response.set_sampled(read.weight > 1);
  response.set_simulated(view.IsSimulated());
  return response;
}

}  // namespace

absl::StatusOr<Response> GlanceAtStragglers(const JobView& view) {
  ASSIGN_OR_RETURN(const RankSteps read, ReadRankSteps(view, 50'000));
  return Judge(view, read);
}

absl::StatusOr<Response> AnswerStragglers(const JobView& view) {
  RETURN_IF_ERROR(CheckMatches(view));
  ASSIGN_OR_RETURN(const RankSteps read, ReadRankSteps(view, 400'000));
  ASSIGN_OR_RETURN(Response response, Judge(view, read));
  // With members missing, neither the shortest duration nor a group's size is known.
  if (!view.filter().ranks().empty() || !view.filter().hosts().empty()) return response;
  RETURN_IF_ERROR(AddTransfers(view, read, response));
  return response;
}

}  // namespace steptrace
