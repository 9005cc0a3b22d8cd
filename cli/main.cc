#include <openssl/crypto.h>
#include <spdlog/spdlog.h>

#include <algorithm>

#include "cli/commands/commands.h"

int main(int argc, char** argv) {
  using namespace steptrace;
  // gRPC's threads outlast main, and OpenSSL would free at exit what they still use.
  OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);
  // Only a daemon has a log. Any other command reports its own failures.
  spdlog::set_level(spdlog::level::off);
  std::vector<CommandEntry> commands;
  ListCommands(commands);
  return RunCommandLine(commands, argc, argv);
}
