#include "trace/status.h"

#include "query/answers.h"
#include "trace/flaws.h"
#include "trace/text.h"

namespace steptrace {

absl::StatusOr<pb::StatusResponse> AnswerStatus(const Store& store, const Reader* reader) {
  pb::StatusResponse response;
  response.set_data(ValidUtf8(store.folder().string()));
  response.set_format_version(kStoreVersion);
  response.set_store_bytes(store.StoredBytes());
  response.set_free_bytes(store.FreeBytes());
  response.set_refusal(ValidUtf8(Message(store.Refusal())));

  const Snapshot snapshot = store.Read(reader);
  ASSIGN_OR_RETURN(const std::vector<pb::JobState> jobs, snapshot.Jobs());
  response.set_jobs(jobs.size());
  for (const pb::JobState& job : jobs) {
    ASSIGN_OR_RETURN(const std::vector<pb::CaptureState> captures, snapshot.Captures(job.name()));
    for (const pb::CaptureState& state : captures) {
      if (state.replaced()) continue;
      response.set_captures(response.captures() + 1);
      response.set_steps(response.steps() + StoredSteps(state));
      response.set_events(response.events() + state.events() - state.expired_events());
      AddFlaws(state.capture().flaws(), *response.mutable_flaws());
    }
  }
  ASSIGN_OR_RETURN(std::vector<pb::Heartbeat> agents, snapshot.Heartbeats());
  for (pb::Heartbeat& agent : agents) {
    AddFlaws(agent.flaws(), *response.mutable_flaws());
    *response.add_agents() = std::move(agent);
  }
  return response;
}

}  // namespace steptrace
