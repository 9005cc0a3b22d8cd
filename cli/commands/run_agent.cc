// The other end of cli/run/own_agent.h.
#include <spdlog/spdlog.h>
#include <sys/prctl.h>

#include "cli/commands/commands.h"
#include "cli/daemon.h"
#include "cli/node_agent.h"
#include "cli/shared_flags.h"
#include "trace/pause.h"
#include "trace/status.h"

namespace steptrace {
namespace {

using namespace std::chrono_literals;

// A store has one writer, and a node may have many runs. So each sends to a socket, which is served
// by whichever has the store, and by the next when that one ends.
class SharedStore {
 public:
  SharedStore(Target target, Address address)
      : target_(std::move(target)), address_(std::move(address)) {
    if (TryToServe()) return;
    thread_ = std::jthread([this](const std::stop_token& stop) {
      while (Pause(200ms, stop) && !TryToServe()) continue;
    });
  }

 private:
  bool TryToServe() {
    absl::StatusOr<std::unique_ptr<Connection>> store =
        Connection::Open(target_, Connection::kIngest, &address_);
    if (store.ok()) {
      store_ = *std::move(store);
    } else if (std::exchange(reported_, store.status()) != store.status()) {
      spdlog::warn("{}", Message(reported_));
    }
    return store_ != nullptr;
  }

  const Target target_;
  const Address address_;
  std::unique_ptr<Connection> store_;
  absl::Status reported_;
  std::jthread thread_;
};

class RunAgentCommand : public Command {
 public:
  Flags Declare() override {
    Flags flags = {{"--state", "DIR", "", Into(options_.state), Flag::kRequired},
                   {"--socket", "PATH", "", Into(options_.socket), Flag::kRequired}};
    AddTargetFlags(target_, flags);
    return flags;
  }

  // It takes no signals: a scheduler sends those to every process, and the job's last steps are the
  // ones that are wanted most.
  absl::Status Run() override {
    prctl(PR_SET_NAME, "steptrace");
    BecomeDaemon();
    options_.collector = target_.collector;
    options_.for_one_run = true;
    std::optional<SharedStore> store;
    if (!target_.data.empty()) {
      ASSIGN_OR_RETURN(const std::filesystem::path folder, UserFolder());
      const Address address = {.path =
                                   folder / fmt::format("store-{:016x}.sock", Hash(target_.data))};
      store.emplace(target_, address);
      options_.collector = address.ToString();
    }
    ASSIGN_OR_RETURN(const auto node, NodeAgent::Start(options_, target_.credentials));
    if (std::getchar() != EOF) return absl::OkStatus();
    spdlog::warn("`steptrace run` is gone, so this agent stays until the job's processes end");
    do {
      std::this_thread::sleep_for(1s);
    } while (!node->agent().probes()->idle());
    Spool& spool = node->agent().spool();
    spool.WaitUntilSent(spool.next_number(), std::chrono::steady_clock::now() + 30s);
    return absl::OkStatus();
  }

 private:
  AgentOptions options_;
  Target target_;
};

}  // namespace

std::unique_ptr<Command> MakeRunAgentCommand() { return std::make_unique<RunAgentCommand>(); }

}  // namespace steptrace
