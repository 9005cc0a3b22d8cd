#include "trace/text.h"

#include <algorithm>
#include <cstdlib>
#include <memory>

#include <cxxabi.h>
#include <fmt/core.h>
#include <simdjson.h>
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"

namespace steptrace {
namespace {

constexpr std::string_view kReplacement = "\xEF\xBF\xBD";

}  // namespace

std::string ValidUtf8(std::string_view bytes) {
  if (simdjson::validate_utf8(bytes)) return std::string(bytes);
  std::string text;
  while (!bytes.empty()) {
    size_t length = 1;
    while (length <= 4 && !simdjson::validate_utf8(bytes.substr(0, length))) ++length;
    text += length <= 4 ? bytes.substr(0, length) : kReplacement;
    bytes.remove_prefix(length <= 4 ? length : 1);
  }
  return text;
}

std::string Printable(std::string_view bytes) {
  if (std::ranges::all_of(bytes, [](char c) { return c >= ' ' && c <= '~'; }))
    return std::string(bytes);
  const std::string text = ValidUtf8(bytes);
  std::string printable;
  for (size_t at = 0; at < text.size(); ++at) {
    const auto byte = static_cast<unsigned char>(text[at]);
    // Terminals also obey U+0080 to U+009F.
    const bool high_control = byte == 0xC2 && static_cast<unsigned char>(text[at + 1]) < 0xA0;
    if (high_control) ++at;
    if (byte < 0x20 || byte == 0x7F || high_control) {
      printable += kReplacement;
    } else {
      printable += text[at];
    }
  }
  return printable;
}

void AppendJsonString(std::string_view text, std::string& out) {
  out += '"';
  for (const char c : text) {
    // JSON asks only for the first of these, but a terminal would obey the others too.
    const auto byte = static_cast<unsigned char>(c);
    const bool high_control = byte >= 0x80 && byte < 0xA0 && out.back() == '\xC2';
    if (byte < 0x20 || byte == 0x7F || high_control) {
      if (high_control) out.pop_back();
      out += fmt::format("\\u{:04x}", byte);
      continue;
    }
    if (c == '"' || c == '\\') out += '\\';
    out += c;
  }
  out += '"';
}

std::string JsonString(std::string_view text) {
  std::string json;
  AppendJsonString(text, json);
  return json;
}

std::string_view Unquoted(std::string_view json) {
  const bool quoted = json.size() >= 2 && json.front() == '"' && json.back() == '"';
  return quoted ? json.substr(1, json.size() - 2) : json;
}

std::string WithUnixLineEnds(std::string_view text) {
  return absl::StrReplaceAll(std::string(text), {{"\r\n", "\n"}, {"\r", "\n"}});
}

std::string ShellWord(std::string_view text) {
  const std::string word(text);
  const bool plain = !word.empty() && std::ranges::all_of(word, [](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains("%+,-./:@_", c);
  });
  return plain ? word : "'" + absl::StrReplaceAll(word, {{"'", R"('\'')"}}) + "'";
}

std::string Demangled(const std::string& name) {
  if (!name.starts_with("_Z")) return name;
  const std::unique_ptr<char, decltype(&std::free)> plain(
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), std::free);
  return plain ? ValidUtf8(plain.get()) : name;
}

std::vector<std::string> SplitList(const std::string& text) {
  if (text.starts_with("unix:/")) return {text};
  return absl::StrSplit(text, ',');
}

}  // namespace steptrace
