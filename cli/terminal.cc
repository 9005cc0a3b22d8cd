#include "cli/terminal.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <re2/re2.h>
#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "agent/identity.h"
#include "trace/text.h"

namespace steptrace {
namespace {

bool StartsCodePoint(char byte) { return (byte & 0xC0) != 0x80; }

}  // namespace

std::string Styled(Style style, std::string_view text, std::FILE* stream) {
  if (isatty(fileno(stream)) == 0 || !ProcessEnvironment("NO_COLOR").empty())
    return std::string(text);
  return fmt::format("\x1B[{}m{}\x1B[0m", static_cast<int>(style), text);
}

std::optional<size_t> TerminalWidth(std::FILE* stream) {
  if (const auto columns = ParseInteger(ProcessEnvironment("COLUMNS")); columns > 0)
    return *columns;
  winsize size = {};
  if (ioctl(fileno(stream), TIOCGWINSZ, &size) != 0 || size.ws_col == 0) return std::nullopt;
  return size.ws_col;
}

size_t TextWidth(std::string_view text) { return std::ranges::count_if(text, StartsCodePoint); }

std::string Shorten(std::string_view text, size_t width) {
  if (TextWidth(text) <= width) return std::string(text);
  size_t end = 0;
  for (size_t seen = 0; (seen += StartsCodePoint(text[end])) < width;) ++end;
  return std::string(text.substr(0, end)) + "…";
}

void Print(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stdout); }

void Tell(std::string_view label, std::string_view message) {
  std::fflush(stdout);
  const Style style = label == "error" ? Style::kRed : Style::kYellow;
  const std::string prefix = label.empty() ? "" : Styled(style, label, stderr) + ": ";
  // On a terminal, the line may hold a progress bar.
  const char* clear = isatty(STDERR_FILENO) != 0 ? "\r\x1B[K" : "";
  std::fputs(fmt::format("{}{}{}\n", clear, prefix, Printable(message)).c_str(), stderr);
}

std::string NextCommand(std::string_view job, std::string_view flags, std::string_view command) {
  if (job.starts_with('-'))
    return fmt::format("steptrace {}{} -- {}", command, flags, ShellWord(job));
  return fmt::format("steptrace {} {}{}", command, ShellWord(job), flags);
}

void TellNextCommand(std::string_view job, std::string_view flags) {
  if (isatty(STDERR_FILENO) != 0) Tell("", "Next: " + NextCommand(job, flags));
}

std::string Bar(double share, size_t width) {
  static constexpr auto kEighths = std::to_array({" ", "▏", "▎", "▍", "▌", "▋", "▊", "▉", "█"});
  auto eighths = std::lround(std::clamp(share, 0.0, 1.0) * 8 * static_cast<double>(width));
  std::string bar;
  for (size_t cell = 0; cell < width; ++cell, eighths -= 8)
    bar += kEighths[std::clamp<long>(eighths, 0, 8)];
  return bar;
}

std::string Sparkline(std::span<const int64_t> values, size_t margin) {
  const size_t cells =
      std::min(values.size(), std::max(TerminalWidth().value_or(100), margin + 10) - margin);
  std::vector<int64_t> highest(cells);
  for (size_t at = 0; at < values.size(); ++at) {
    int64_t& cell = highest[at * cells / values.size()];
    cell = std::max(cell, values[at]);
  }
  std::string line;
  for (const int64_t value : highest) {
    line += Level(static_cast<double>(value) /
                  static_cast<double>(std::max<int64_t>(std::ranges::max(highest), 1)));
  }
  return line;
}

std::string_view Level(double share) {
  static constexpr auto kLevels = std::to_array({"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"});
  return kLevels[std::clamp<long>(std::lround(std::ceil(share * 8)) - 1, 0, 7)];
}

std::vector<std::string> Wrap(std::string_view text, size_t width) {
  // A word, a number with its unit, or a short command.
  static const RE2 unbroken(
      R"(([^ ]*\d (?:[nm]?s|\xC2\xB5s|[KMGT]i?B)\b|[Rr]ank \d|`[^`]{1,24}`)?[^ ]*)", RE2::Latin1);
  std::vector<std::string> lines(1);
  for (size_t at = 0, end = 0; at <= text.size(); at = end + 1) {
    re2::StringPiece rest(text.data() + at, text.size() - at);
    RE2::Consume(&rest, unbroken);
    end = text.size() - rest.size();
    const std::string_view word = text.substr(at, end - at);
    if (at > 0 && TextWidth(lines.back()) + 1 + TextWidth(word) > width) {
      lines.emplace_back(word);
    } else {
      lines.back().append(at > 0 ? " " : "").append(word);
    }
  }
  return lines;
}

void PrintParagraph(std::string_view text) {
  for (const std::string& line : Wrap(Printable(text), TerminalWidth().value_or(100)))
    Print(line + '\n');
}

}  // namespace steptrace
