#include "trace/status.h"

#include "analysis/health.h"
#include "query/answers.h"
#include "trace/flaws.h"
#include "trace/text.h"

namespace steptrace {

absl::StatusOr<pb::StatusResponse> AnswerStatus(const Snapshot& store,
                                                const pb::StatusRequest& /*request*/) {
  pb::StatusResponse response;
  ASSIGN_OR_RETURN(const std::vector<pb::JobState> jobs, store.Jobs());
  response.set_jobs(jobs.size());
  for (const pb::JobState& job : jobs) {
    ASSIGN_OR_RETURN(const std::vector<pb::CaptureState> captures, store.Captures(job.name()));
    for (const pb::CaptureState& state : captures) {
      if (state.replaced()) continue;
      response.set_captures(response.captures() + 1);
      response.set_steps(response.steps() + StoredSteps(state));
      response.set_events(response.events() + state.events() - state.expired_events());
      AddFlaws(state.capture().flaws(), *response.mutable_flaws());
    }
  }
  ASSIGN_OR_RETURN(std::vector<pb::Heartbeat> agents, store.Heartbeats());
  for (pb::Heartbeat& agent : agents) *response.add_agents() = std::move(agent);
  return response;
}

void AddPart(pb::StatusResponse part, pb::StatusResponse& whole) {
  whole.set_jobs(whole.jobs() + part.jobs());
  whole.set_captures(whole.captures() + part.captures());
  whole.set_steps(whole.steps() + part.steps());
  whole.set_events(whole.events() + part.events());
  AddFlaws(part.flaws(), *whole.mutable_flaws());
  MoveRows(*part.mutable_agents(), *whole.mutable_agents());
}

void CompleteStatus(const Shards& shards, pb::StatusResponse& status) {
  const Store& store = shards.store();
  status.set_data(ValidUtf8(store.folder().string()));
  status.set_format_version(kStoreVersion);
  status.set_store_bytes(store.StoredBytes());
  status.set_free_bytes(store.FreeBytes());
  status.set_refusal(ValidUtf8(Message(store.Refusal())));
  std::vector<pb::Heartbeat> agents = JoinPieces({status.agents().begin(), status.agents().end()});
  status.clear_agents();
  for (pb::Heartbeat& agent : agents) {
    AddFlaws(agent.flaws(), *status.mutable_flaws());
    *status.add_agents() = std::move(agent);
  }
  for (pb::Member& member : shards.Members()) *status.add_members() = std::move(member);
}

}  // namespace steptrace
