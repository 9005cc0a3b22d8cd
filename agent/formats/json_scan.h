// Finding the extent of JSON values, and reading numbers.
//
// All text must be followed by InputWindow::kPadding readable bytes that include a zero.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string_view>
#include <vector>

namespace steptrace::json {

inline bool IsDigit(char c) { return static_cast<unsigned char>(c - '0') < 10; }
inline bool IsSpace(char c) { return c == ' ' || c == '\n' || c == '\r' || c == '\t'; }

inline const char* SkipSpace(const char* at) {
  while (IsSpace(*at)) ++at;
  return at;
}

// Stray and missing commas harm nothing, so between values they count as space.
inline const char* SkipSeparators(const char* at) {
  while (IsSpace(*at) || *at == ',') ++at;
  return at;
}

// Reads up to eight digits at once, and returns how many there were.
inline int ReadDigits(const char* at, uint64_t& value) {
  uint64_t bytes = 0;
  std::memcpy(&bytes, at, sizeof bytes);
  bytes ^= 0x3030303030303030U;
  const uint64_t others = (bytes | (bytes + 0x7676767676767676U)) & 0x8080808080808080U;
  const int count = std::countr_zero(others) / 8;
  if (count == 0) return 0;
  bytes <<= 64 - 8 * count;
  bytes = ((bytes * 2561) >> 8) & 0x00FF00FF00FF00FFU;
  bytes = ((bytes * 6553601) >> 16) & 0x0000FFFF0000FFFFU;
  static constexpr uint32_t kPowers[] = {1,       10,        100,        1000,       10'000,
                                         100'000, 1'000'000, 10'000'000, 100'000'000};
  value = value * kPowers[count] + ((bytes * 42949672960001U) >> 32);
  return count;
}

// Reads 1 to 16 digits. Null if there are none, or more.
inline const char* ReadUnsigned(const char* at, uint64_t& value) {
  value = 0;
  const int first = ReadDigits(at, value);
  if (first < 8) return first == 0 ? nullptr : at + first;
  const char* end = at + 8 + ReadDigits(at + 8, value);
  return IsDigit(*end) ? nullptr : end;
}

// Reads microseconds as profilers usually write them: unsigned, with up to three decimals. Null
// for anything else, which is left to MicrosecondsToNs.
inline const char* ReadPlainMicroseconds(const char* at, int64_t& ns) {
  uint64_t whole = 0;
  at = ReadUnsigned(at, whole);
  if (at == nullptr || whole > 4'000'000'000'000'000) return nullptr;
  uint64_t fraction = 0;
  if (*at == '.') {
    const int digits = ReadDigits(at + 1, fraction);
    if (digits == 0 || digits > 3) return nullptr;
    fraction *= digits == 3 ? 1 : digits == 2 ? 10 : 100;
    at += 1 + digits;
  }
  ns = static_cast<int64_t>(whole * 1000 + fraction);
  return (*at | 0x20) == 'e' ? nullptr : at;
}

// Any decimal number of microseconds, in quotes or not, to the nearest nanosecond. No double is
// involved: at today's epoch, one is 250 ns coarse. Absent if it is not a number within kTimeLimit.
std::optional<int64_t> MicrosecondsToNs(std::string_view text);

bool IsNumber(std::string_view text);

// The end of the value that starts at `at`, which is not checked beyond its quotes and brackets.
// `end` if it may go on past there. Null if it is plainly broken.
const char* ValueEnd(const char* at, const char* end);

// Reads `"key":` and returns what follows the colon, or null.
const char* ReadKey(const char* at, const char* end, std::string_view& key);

// One member of an event, or of its "args" object.
struct Member {
  // As written, without its quotes.
  std::string_view key;
  // As written.
  std::string_view value;
  bool in_args;
};

inline bool HasStart(const std::vector<Member>& members) {
  return std::ranges::any_of(members, [](const Member& m) { return !m.in_args && m.key == "ts"; });
}

// Splits the well-formed event that starts at `at`, and returns its end. Otherwise as ValueEnd.
const char* SplitEvent(const char* at, const char* end, std::vector<Member>& members);

}  // namespace steptrace::json
