// Whether running jobs are making steps, and if not, for whom they wait.
#pragma once

#include <span>
#include <vector>

#include "steptrace/v1/diagnosis.pb.h"
#include "trace/vocabulary.h"

namespace steptrace {

// A job stalls after five usual steps or this long, whichever is more. Start-up may take 30 times
// as long, and a checkpoint or an evaluation 60 times.
inline constexpr int64_t kDefaultStallNs = 30 * kSecond;

// An agent that is silent for this long is lost.
inline constexpr int64_t kAgentLostNs = 15 * kSecond;

// A health for each job that has a process which runs, or ran when its agent was last heard in the
// past hour. `now_ns` is by the clock that stamped the heartbeats, and decides only which agents
// are lost. The states "straggler" and "slower" are not given here.
std::vector<pb::JobHealth> JudgeJobs(std::span<const pb::Heartbeat> agents, int64_t now_ns);

// One heartbeat for each agent, in the order of their names.
std::vector<pb::Heartbeat> JoinPieces(std::vector<pb::Heartbeat> pieces);

}  // namespace steptrace
