#include <spawn.h>
#include <unistd.h>

#include <fcntl.h>
#include <array>
#include <csignal>
#include <random>
#include <semaphore>

#include "cli/commands/commands.h"
#include "cli/query_client.h"
#include "cli/shared_flags.h"
#include "cli/terminal.h"
#include "cli/web/pages.h"
#include "collector/http_server.h"
#include "trace/status.h"

namespace steptrace {
namespace {

void StartBrowser(std::string url) {
  std::string program = ProcessEnvironment("BROWSER");
  if (program.empty()) program = "xdg-open";
  const auto arguments = std::to_array<char*>({program.data(), url.data(), nullptr});
  // With no browser, the printed link serves.
  posix_spawn_file_actions_t quiet;
  posix_spawn_file_actions_init(&quiet);
  posix_spawn_file_actions_addopen(&quiet, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  posix_spawnp(nullptr, program.c_str(), &quiet, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&quiet);
}

class OpenCommand : public Command {
 public:
  Flags Declare() override {
    return flags_.After({Switch("--no-browser", "Only print the link.", no_browser_)});
  }

  absl::Status Run() override {
    // The one address from which Perfetto's UI loads a trace without HTTPS.
    const Address address = {"127.0.0.1", 9001, true};
    RETURN_IF_ERROR(
        CheckCanListen(address, "and Perfetto's UI takes no other. Stop what is using it"));
    std::string trace;
    RETURN_IF_ERROR(Ask(flags_.query.target, flags_.Request(), [&](std::string_view text) {
      trace += text;
      return absl::OkStatus();
    }));

    // Other users of this machine can reach the port, but cannot guess the path.
    std::random_device random;
    const std::string path =
        fmt::format("/{:08x}{:08x}{:08x}{:08x}/trace.json", random(), random(), random(), random());
    std::counting_semaphore<> fetched(0);
    std::signal(SIGPIPE, SIG_IGN);
    const Gate gate;
    ASSIGN_OR_RETURN(const auto server,
                     HttpServer::Start(address.host, address.port, gate,
                                       {.pages = {{path, {[&](const auto&) { return trace; }}}},
                                        .origin = std::string(kPerfettoUi),
                                        .on_sent = [&] { fetched.release(); }}));
    const std::string url =
        fmt::format("{}/#!/?url=http://{}{}", kPerfettoUi, address.ToString(), path);
    Print(url + '\n');
    Tell("",
         "Waiting for a browser to open this. From another machine, first run: ssh -L "
         "9001:127.0.0.1:9001 THIS-HOST");
    if (!no_browser_) StartBrowser(url);
    fetched.acquire();
    return absl::OkStatus();
  }

 private:
  ExportFlags flags_;
  bool no_browser_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeOpenCommand() { return std::make_unique<OpenCommand>(); }

}  // namespace steptrace
