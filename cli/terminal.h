// Writing for people: results to standard output, and all else to standard error.
#pragma once

#include <cstdio>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace steptrace {

enum class Style {
  kBold = 1,
  kDim = 2,
  kRed = 31,
  kGreen = 32,
  kYellow = 33,
  kMagenta = 35,
  kCyan = 36
};

// `text` as it is, unless `stream` is a terminal and NO_COLOR is not set.
std::string Styled(Style style, std::string_view text, std::FILE* stream = stdout);

// From COLUMNS, else from the terminal. Absent for a file or a pipe.
std::optional<size_t> TerminalWidth(std::FILE* stream = stdout);

// Text is counted in code points.
size_t TextWidth(std::string_view text);
// Cuts with an ellipsis.
std::string Shorten(std::string_view text, size_t width);

void Print(std::string_view text);
// Breaks it between words.
std::vector<std::string> Wrap(std::string_view text, size_t width);
// Wrapped to the terminal. Control characters are replaced.
void PrintParagraph(std::string_view text);

// One line on standard error, after a label such as "warning". Control characters are replaced.
void Tell(std::string_view label, std::string_view message);

// The command for looking at the job. `flags` is empty, or starts with a space.
std::string NextCommand(std::string_view job, std::string_view flags,
                        std::string_view command = "overview");
// Suggests that, on a terminal.
void TellNextCommand(std::string_view job, std::string_view flags);

// A bar `share` of `width` long, padded to `width`.
std::string Bar(double share, size_t width);

// A cell for the highest of each stretch of the values, on a scale from zero. It leaves `margin`
// columns of the terminal free.
std::string Sparkline(std::span<const int64_t> values, size_t margin);

// One of eight heights, for a share from 0 to 1.
std::string_view Level(double share);

}  // namespace steptrace
