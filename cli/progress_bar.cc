#include "cli/progress_bar.h"

#include <fmt/core.h>
#include <unistd.h>

#include "cli/terminal.h"
#include "cli/units.h"
#include "trace/pause.h"

namespace steptrace {

ProgressBar::ProgressBar(std::string label, uint64_t total) {
  if (isatty(STDERR_FILENO) == 0) return;
  thread_ = std::jthread([this, total, label = std::move(label)](const std::stop_token& stop) {
    while (Pause(std::chrono::milliseconds(100), stop)) {
      const double share = std::min(Share(done_.load(), total).value_or(0), 1.0);
      const std::string line = fmt::format("{:>4.0f}% ▕{}▏ {}", 100 * share, Bar(share, 30), label);
      std::fputs(("\r" + Shorten(line, TerminalWidth(stderr).value_or(80) - 1)).c_str(), stderr);
    }
    std::fputs("\r\x1B[K", stderr);
  });
}

}  // namespace steptrace
