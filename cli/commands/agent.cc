#include <spdlog/spdlog.h>
#include <sys/stat.h>

#include "agent/logs/log_rules.h"
#include "cli/commands/commands.h"
#include "cli/daemon.h"
#include "cli/node_agent.h"
#include "cli/shared_flags.h"
#include "cli/units.h"
#include "trace/status.h"
#include "trace/text.h"

namespace steptrace {
namespace {

absl::StatusOr<std::chrono::nanoseconds> ParsePeriod(const std::string& text) {
  ASSIGN_OR_RETURN(const int64_t ns, ParseDuration(text));
  return std::chrono::nanoseconds(ns);
}

absl::StatusOr<uint64_t> ParseCap(const std::string& text) {
  ASSIGN_OR_RETURN(const uint64_t bytes, ParseBytes(text));
  if (bytes == 0)
    return absl::InvalidArgumentError("with a cap of zero, nothing would ever be read");
  return bytes;
}

class AgentCommand : public Command {
 public:
  Flags Declare() override {
    Flags flags = {
        {"--state", "DIR", "Where to keep the spool and the list of files read.",
         Into(options_.state), Flag::kRequired},
        {"--watch", "DIR", "A folder to follow, with its subfolders. It need not exist yet.",
         Onto(options_.folders), Flag::kRepeated},
        {"--tail", "GLOB", "Logs to follow, such as 'logs/*/train.log'.", Onto(options_.tails),
         Flag::kRepeated},
        {.name = "--socket",
         .value = "PATH",
         .help = "Where running jobs find it. By default, the first place where they look.",
         .take = Into(options_.socket),
         .environment = "STEPTRACE_SOCKET"},
        LogRulesFlag(rule_files_),
        Switch("--all-users",
               "As root, take every user's running jobs, each under a name that starts with USER/.",
               options_.all_users),
        Switch("--trust-names",
               "With --all-users, leave jobs' names as they are. For containers, whose user ids "
               "name nobody.",
               options_.trust_names),
        {"--spool-cap", "SIZE",
         "With this much in the spool, files wait and live steps lose their events. 1GiB by "
         "default.",
         Into(options_.spool_cap_bytes, ParseCap)},
        {"--poll", "DURATION", "How often to look at the folders, 500ms by default.",
         Into(options_.poll, ParsePeriod)},
        {"--settle", "DURATION",
         "Read an unfinished file as it is once it is unchanged for this long, 60s by default.",
         Into(options_.settle, ParsePeriod)},
    };
    AddCollectorFlags(target_, flags);
    AddReadingFlags(options_.identity, options_.read, flags);
    return flags;
  }

  absl::Status Run() override {
    ASSIGN_OR_RETURN(options_.log_rules, LogRules::Make(rule_files_));
    RETURN_IF_ERROR(target_.credentials.Check());
    options_.collector = target_.collector;
    if (options_.all_users) {
      if (geteuid() != 0) {
        return absl::InvalidArgumentError(
            "--all-users needs root, because a job trusts only root's agent and its own user's");
      }
      if (options_.socket.empty()) options_.socket = ring::AgentSockets().front();
      if (mkdir(options_.socket.parent_path().c_str(), 0755) == 0)
        chmod(options_.socket.parent_path().c_str(), 0755);
    }
    BecomeDaemon();
    if (options_.socket.empty()) {
      options_.socket_is_optional = true;
      const absl::StatusOr<std::filesystem::path> socket = DefaultAgentSocket();
      if (!socket.ok())
        spdlog::warn("{}. This agent takes no running jobs", Message(socket.status()));
      options_.socket = socket.value_or("");
    }
    ASSIGN_OR_RETURN(const auto node, NodeAgent::Start(options_, target_.credentials));
    for (const std::filesystem::path& folder : options_.folders)
      spdlog::info("watching {}", Printable(folder.string()));
    WaitForStopSignal();
    return absl::OkStatus();
  }

 private:
  AgentOptions options_;
  Target target_;
  std::vector<std::filesystem::path> rule_files_;
};

}  // namespace

std::unique_ptr<Command> MakeAgentCommand() { return std::make_unique<AgentCommand>(); }

}  // namespace steptrace
