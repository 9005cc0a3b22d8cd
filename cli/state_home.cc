#include "cli/state_home.h"

#include <unistd.h>

#include <array>

#include "agent/identity.h"
#include "cli/node_agent.h"
#include "trace/folder.h"

namespace steptrace {
namespace {

namespace fs = std::filesystem;

// One whose variable is not set is relative.
std::array<fs::path, 2> Homes() {
  return {fs::path(ProcessEnvironment("XDG_STATE_HOME")) / "steptrace",
          fs::path(ProcessEnvironment("HOME")) / ".local/state/steptrace"};
}

}  // namespace

absl::StatusOr<fs::path> StateHome() {
  for (const fs::path& folder : Homes()) {
    if (folder.is_absolute() && MakePrivateFolder(folder).ok() && access(folder.c_str(), W_OK) == 0)
      return folder;
  }
  return UserFolder();
}

std::optional<fs::path> FindLocalStore() {
  for (const fs::path& folder :
       {fs::path(ProcessEnvironment("STEPTRACE_STATE")), Homes()[0], Homes()[1]}) {
    if (std::error_code ignored;
        folder.is_absolute() && fs::is_directory(folder / "store", ignored))
      return folder / "store";
  }
  return std::nullopt;
}

}  // namespace steptrace
