// Making text from traces safe for protobuf, JSON and terminals.
#pragma once

#include <fmt/core.h>

#include <charconv>
#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace steptrace {

// `bytes`, with U+FFFD for each byte that is not part of valid UTF-8.
std::string ValidUtf8(std::string_view bytes);

// As ValidUtf8, and with U+FFFD for control characters too.
std::string Printable(std::string_view bytes);

// Appends valid UTF-8 as a JSON string.
void AppendJsonString(std::string_view text, std::string& out);
std::string JsonString(std::string_view text);

// JSON has no word for a loss that is not a number, so that becomes the string "nan" or "inf".
template <typename Number>
std::string JsonNumber(Number number) {
  return std::isfinite(number) ? fmt::format("{}", number) : fmt::format("\"{}\"", number);
}

// A JSON string without its quotes, or any other JSON text as it is. Escapes are left alone.
std::string_view Unquoted(std::string_view json);

// `text`, quoted if a shell would make anything else of it.
std::string ShellWord(std::string_view text);

// A C++ symbol as it was declared, or any other name as it is.
std::string Demangled(const std::string& name);

inline std::string_view WithoutByteOrderMark(std::string_view text) {
  return text.substr(text.starts_with("\xEF\xBB\xBF") ? 3 : 0);
}

std::string WithUnixLineEnds(std::string_view text);

// The decimal integer that is all of `text`.
inline std::optional<int64_t> ParseInteger(std::string_view text) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

// The items between its commas. The path of a socket is one, whatever it holds.
std::vector<std::string> SplitList(const std::string& text);

}  // namespace steptrace
