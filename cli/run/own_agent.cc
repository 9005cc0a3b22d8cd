#include "cli/run/own_agent.h"

#include <fcntl.h>
#include <sys/wait.h>

#include <thread>

#include "agent/live/agent_service.h"
#include "cli/node_agent.h"
#include "cli/run/agent_client.h"
#include "trace/folder.h"
#include "trace/status.h"

namespace steptrace {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

// False if the time runs out first.
bool Await(Clock::duration patience, const std::function<bool()>& done) {
  for (const Clock::time_point end = Clock::now() + patience; Clock::now() < end;
       std::this_thread::sleep_for(5ms)) {
    if (done()) return true;
  }
  return false;
}

}  // namespace

absl::StatusOr<std::unique_ptr<OwnAgent>> OwnAgent::Start(const Children& children,
                                                          const Target& target,
                                                          const fs::path& home,
                                                          const std::string& run) {
  std::unique_ptr<OwnAgent> agent(new OwnAgent(children, target));
  ASSIGN_OR_RETURN(const fs::path sockets, UserFolder());
  agent->socket_ = sockets / fmt::format("run-{}.sock", run);
  for (int number = 0; agent->state_.empty(); ++number) {
    const fs::path folder =
        home / fmt::format("{}-{:06x}-{}", HostName(), Hash(target.Flag()) >> 40, number);
    absl::StatusOr<File> claim = ClaimFolder(folder);
    if (absl::IsAlreadyExists(claim.status())) continue;
    ASSIGN_OR_RETURN(agent->claim_, std::move(claim));
    agent->state_ = folder / "agent";
  }
  std::error_code ignored;
  fs::remove(agent->state_.string() + ".log", ignored);
  RETURN_IF_ERROR(agent->Tend());
  return agent;
}

bool OwnAgent::Runs() {
  if (process_ != 0 && waitpid(process_, nullptr, WNOHANG) != 0) process_ = 0;
  return process_ != 0;
}

absl::Status OwnAgent::Tend() {
  if (Runs()) return absl::OkStatus();
  const std::string log_path = state_.string() + ".log";
  absl::StatusOr<File> log = File::Open(log_path, O_WRONLY | O_CREAT | O_APPEND);
  RETURN_IF_ERROR(Within(log_path, log.status()));
  std::array<int, 2> ends = {};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return SystemError("cannot make a pipe");
  const File input(ends[0]);
  orders_ = File(ends[1]);
  const bool local = !target_.data.empty();
  std::vector<std::string> words = target_.credentials.Words();
  words.insert(words.begin(),
               {"/proc/self/exe", "run-agent", "--state", state_, "--socket", socket_,
                local ? "--data" : "--collector", local ? target_.data : target_.collector});
  // It keeps the claim too, in case it outlives this process.
  ASSIGN_OR_RETURN(process_, children_.Start(words, CurrentVariables(),
                                             {input.descriptor(), log->descriptor(),
                                              log->descriptor(), claim_.descriptor()}));
  // One that is only slow still gets the rings, when it is ready.
  Await(2s, [this] { return !Runs() || DescribeAgent(socket_).ok(); });
  return Runs() ? absl::OkStatus()
                : Error(Code::kUnknown, "the agent could not start. See {}", log_path);
}

OwnAgent::~OwnAgent() {
  if (Runs() && !(orders_.Write("q").ok() && Await(3s, [this] { return !Runs(); })))
    kill(process_, SIGKILL);
  std::error_code ignored;
  for (const char* suffix : {"", ".lock", kServiceSocketSuffix})
    fs::remove(socket_.string() + suffix, ignored);
}

}  // namespace steptrace
