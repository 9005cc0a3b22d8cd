#include <sys/wait.h>

#include "absl/strings/str_join.h"
#include "agent/live/process_end.h"
#include "agent/live/process_identity.h"
#include "cli/commands/commands.h"
#include "cli/run/agent_client.h"
#include "cli/run/job_environment.h"
#include "cli/run/own_agent.h"
#include "cli/run/summary.h"
#include "cli/shared_flags.h"
#include "cli/state_home.h"
#include "cli/terminal.h"
#include "cli/units.h"
#include "storage/store.h"
#include "trace/folder.h"
#include "trace/status.h"

namespace steptrace {
namespace {

namespace fs = std::filesystem;

// For stopping the agent and asking for the summary, beyond the time for draining.
constexpr unsigned kGraceSeconds = 10;

void Warn(const absl::Status& status) {
  if (!status.ok()) Tell("steptrace", "warning: " + Message(status));
}

absl::StatusOr<std::string> ParseDetail(const std::string& text) {
  if (text == "all" || text == "sampled" || text == "steps") return text;
  return Error(Code::kInvalidArgument, "\"{}\" is not all, sampled or steps", text);
}

// Once its flags are read, nothing that goes wrong with tracing keeps the command from running.
class RunCommand : public Command {
 public:
  Flags Declare() override {
    target_.collector.clear();
    Flags flags = {
        {"command", "-- CMD...", "The program and its arguments.",
         [this](const std::string& word) {
           command_.push_back(word);
           return absl::OkStatus();
         },
         Flag::kRest},
        JobFlag("The job. By default, what the launcher says, or the script's name and the time.",
                job_),
        {"--tag", "KEY=VALUE", "Describes the run.",
         [this](const std::string& tag) {
           tags_.push_back(tag);
           const size_t equals = tag.find('=');
           return equals != 0 && equals != std::string::npos && !tag.contains('\n')
                      ? absl::OkStatus()
                      : Error(Code::kInvalidArgument, "\"{}\" is not one line of KEY=VALUE", tag);
         },
         Flag::kRepeated},
        {"--detail", "all|sampled|steps",
         "Keep every event, which is the default; keep those of some steps; or do not trace the "
         "GPU.",
         Into(detail_, ParseDetail)},
        {"--one-in", "N",
         "With --detail sampled, keep the events of one step in N, 100 by default, and of slow "
         "ones.",
         Into(one_in_, ParsePositive)},
        {"--stall-after", "DURATION",
         "The least time with no step that is a stall, 30s by default.",
         Into(stall_ns_, ParseDuration)},
        {"--drain", "DURATION",
         "How long to wait at the end for the collector to take everything, 20s by default.",
         Into(drain_ns_, ParseDuration)},
        Switch("--node-agent", "Use the node's agent and no other, even if it has yet to start.",
               only_node_agent_),
        {"--state", "DIR", "For spools and the local store, ~/.local/state/steptrace by default.",
         Into(home_)},
    };
    flags.back().environment = "STEPTRACE_STATE";
    flags[1].environment = "STEPTRACE_JOB";
    AddTargetFlags(target_, flags);
    return flags;
  }

  absl::Status Run() override {
    if (only_node_agent_ && !target_.data.empty())
      return absl::InvalidArgumentError("--node-agent and --data cannot be used together");
    const Children children;
    Variables variables = CurrentVariables();
    request_.set_start_ns(NowNs());
    request_.set_run(
        fmt::format("{:016x}", Hash(fmt::format("{} {}", getpid(), request_.start_ns()))));
    if (!target_.data.empty()) {
      if (absl::Status claim = ClaimFolder(target_.data, "store", kStoreVersion).status();
          !claim.ok() && !absl::IsAlreadyExists(claim))
        return claim;
      target_.data = fs::canonical(target_.data);
    }
    Warn(Within("the command runs untraced", FindAgent(children)));
    Instruct(variables);

    const absl::StatusOr<pid_t> child = children.Start(command_, variables);
    int status = W_EXITCODE(absl::IsNotFound(child.status()) ? 127 : 126, 0);
    if (child.ok()) {
      status = children.Follow(*child, [this] {
        if (own_agent_) own_agent_->Tend().IgnoreError();
      });
      Children::GiveUpAfter(
          static_cast<unsigned>(std::min(drain_ns_ / kSecond, int64_t{86400})) + kGraceSeconds,
          status);
      if (!socket_.empty()) Finish(status);
    } else {
      Tell("error", Message(child.status()));
    }
    own_agent_.reset();
    Children::EndLike(status);
  }

 private:
  // If there is one. Given a collector, it must be one that sends there.
  bool UseNodeAgent(const std::string& collector = "") {
    for (const std::string& socket : ring::AgentSockets()) {
      const absl::StatusOr<pb::DescribeResponse> agent = DescribeAgent(socket);
      if (!agent.ok()) continue;
      const std::vector<std::string> named = SplitList(collector);
      if (!collector.empty() &&
          std::ranges::find_first_of(named, SplitList(agent->collector())) == named.end())
        continue;
      if (target_.collector.empty()) target_.collector = agent->collector();
      socket_ = fs::absolute(socket);
      return true;
    }
    return false;
  }

  absl::Status FindAgent(const Children& children) {
    if (only_node_agent_) {
      if (UseNodeAgent()) return absl::OkStatus();
      socket_ = fs::absolute(ring::AgentSockets().front());
      Tell("steptrace",
           fmt::format(
               "warning: no agent is at {} yet. Events wait for one, as far as there is room.",
               socket_.string()));
      return absl::OkStatus();
    }
    if (target_.data.empty() && UseNodeAgent(target_.collector)) return absl::OkStatus();
    if (home_.empty()) {
      ASSIGN_OR_RETURN(home_, StateHome());
    }
    home_ = fs::absolute(home_);
    if (target_.data.empty()) {
      const bool named = !target_.collector.empty();
      if (!named) target_.collector = kDefaultCollector;
      const absl::StatusOr<JobScope> jobs = TryCollector(target_);
      const absl::Status& status = jobs.status();
      // The collector may be named for queries, with a token that only reads.
      if (absl::IsPermissionDenied(status) && UseNodeAgent()) {
        Tell("steptrace",
             fmt::format("This token cannot write to {}, so the node's agent takes the job.",
                         target_.collector));
        return absl::OkStatus();
      }
      writable_ = jobs.value_or(JobScope());
      // Better now than when the job is over.
      if (!absl::IsDeadlineExceeded(status) && (named || !absl::IsUnavailable(status)))
        Warn(status);
      if (!named && !status.ok()) target_.data = fs::weakly_canonical(home_ / "store");
    }
    ASSIGN_OR_RETURN(own_agent_,
                     OwnAgent::Start(children, target_, home_ / "runs", request_.run()));
    socket_ = own_agent_->socket();
    return absl::OkStatus();
  }

  void Instruct(Variables& variables) {
    Warn(AddHooks(detail_ != "steps" && !socket_.empty(), variables));
    if (detail_ == "sampled") variables["STEPTRACE_SAMPLE"] = std::to_string(one_in_);
    variables["STEPTRACE_SOCKET"] = socket_.empty() ? "/dev/null" : socket_;
    variables["STEPTRACE_RUN"] = request_.run();
    variables["STEPTRACE_DEFAULT_JOB"] = (writable_.all() ? "" : writable_.prefixes[0]) +
                                         DefaultJobName(command_, variables, request_.start_ns());
    if (stall_ns_ > 0) variables["STEPTRACE_STALL_NS"] = std::to_string(stall_ns_);
    if (!job_.empty()) variables["STEPTRACE_JOB"] = job_;
    if (!tags_.empty()) variables["STEPTRACE_TAGS"] = absl::StrJoin(tags_, "\n");
    const ProcessDescription own = IdentifyProcess(
        [&](const char* name) { return variables.contains(name) ? variables[name] : ""; }, "");
    if (!writable_.Covers(own.job)) {
      Tell(
          "steptrace",
          fmt::format(
              "warning: the collector will refuse the job {}. Give it a --job that starts with {}.",
              own.job, absl::StrJoin(writable_.prefixes, " or ")));
    }
    request_.set_job(own.job);
    if (own.rank) request_.set_rank(*own.rank);
    *request_.mutable_tags() = own.details.tags();
  }

  void Finish(int status) {
    request_.set_end_ns(NowNs());
    request_.set_failure(DescribeFailure(status));
    request_.set_patience_ns(drain_ns_);
    if (own_agent_) Warn(own_agent_->Tend());
    if (target_.collector.empty() && only_node_agent_) UseNodeAgent();
    const absl::StatusOr<pb::DrainResponse> drained = DrainAgent(socket_, request_);
    const std::string state = own_agent_ ? own_agent_->state() : "";
    own_agent_.reset();
    if (!drained.ok()) {
      return Warn(
          Within("the agent did not answer, so the last steps may be lost", drained.status()));
    }
    if (drained->dropped_events() > 0)
      Tell("steptrace", fmt::format("warning: {} could not be recorded.",
                                    Counted(drained->dropped_events(), "event")));
    if (!drained->drained()) {
      const std::string where = target_.data.empty() ? "the collector at " + target_.collector
                                                     : "the store in " + target_.data;
      return Tell("steptrace",
                  fmt::format("warning: {} has yet to take {}. {}", where,
                              HumanBytes(drained->spool_bytes()),
                              state.empty()
                                  ? "The node's agent keeps trying."
                                  : fmt::format("The next run here sends it, and so does "
                                                "`steptrace agent --state {0}`. {0}.log says why.",
                                                state)));
    }
    for (const std::string& job : drained->jobs()) {
      if (const auto why = drained->refusals().find(job); why != drained->refusals().end()) {
        Tell("steptrace", fmt::format("warning: the collector refused some or all of {}: {}.", job,
                                      why->second));
      } else {
        TellSummary(target_, job, drained->host(), request_.start_ns());
      }
    }
    if (!drained->probed() && status == 0)
      Tell("steptrace",
           "Only its length was recorded: no process used PyTorch or the probe, or Python was "
           "started with -I, -E or -S.");
  }

  std::vector<std::string> command_;
  std::string job_;
  std::vector<std::string> tags_;
  std::string detail_ = "all";
  uint32_t one_in_ = 100;
  int64_t stall_ns_ = 0;
  int64_t drain_ns_ = 20 * kSecond;
  bool only_node_agent_ = false;
  fs::path home_;
  Target target_;
  JobScope writable_;

  std::unique_ptr<OwnAgent> own_agent_;
  // Empty if there is no agent.
  fs::path socket_;
  pb::DrainRequest request_;
};

}  // namespace

std::unique_ptr<Command> MakeRunCommand() { return std::make_unique<RunCommand>(); }

}  // namespace steptrace
