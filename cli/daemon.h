// What the long-running commands share.
#pragma once

namespace steptrace {

// Sets up the log, and holds back SIGINT and SIGTERM. Call it before any thread is started.
void BecomeDaemon();

// Returns on SIGINT or SIGTERM. A second one then ends the process at once.
void WaitForStopSignal();

}  // namespace steptrace
