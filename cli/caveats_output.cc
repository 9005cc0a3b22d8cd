#include "cli/caveats_output.h"

#include <fmt/core.h>

#include <utility>

#include "cli/terminal.h"
#include "cli/units.h"

namespace steptrace {
namespace {

// A process runs one command, which asks from one thread.
struct {
  bool expired = false;
  bool lacking = false;
  bool ever_lacking = false;
  bool warned = false;
} told;

}  // namespace

void TellCaveats(const Caveats& caveats) {
  if (caveats.expired_steps > 0 && !std::exchange(told.expired, true)) {
    Tell("warning",
         fmt::format("the oldest steps have expired, and are left out: {}, counting each rank's",
                     HumanCount(caveats.expired_steps)));
  }
  if (!std::exchange(told.lacking, !caveats.lacking.empty()) && told.lacking) {
    told.ever_lacking = true;
    Tell("warning", "this answer is incomplete: " + caveats.Lacking());
  }
  if (std::exchange(told.warned, !caveats.warnings.empty())) return;
  for (const std::string& warning : caveats.warnings) Tell("warning", warning);
}

bool SomeAnswerLacked() { return told.ever_lacking; }

}  // namespace steptrace
