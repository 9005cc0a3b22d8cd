#include "cli/units.h"

#include <array>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/time/time.h"
#include "trace/status.h"
#include "trace/text.h"
#include "trace/vocabulary.h"

namespace steptrace {

std::string Percent(std::optional<double> share) {
  return share ? fmt::format("{:.1f}%", *share * 100) : "";
}

std::string Ago(int64_t unix_ns) {
  const int64_t seconds = std::max<int64_t>(NowNs() - unix_ns, 0) / kSecond;
  if (seconds < 120) return fmt::format("{} s ago", seconds);
  if (seconds < 7200) return fmt::format("{} min ago", seconds / 60);
  return seconds < 172800 ? fmt::format("{} h ago", seconds / 3600)
                          : fmt::format("{} days ago", seconds / 86400);
}

absl::StatusOr<uint32_t> ParseCount(const std::string& text) {
  const std::optional<int64_t> number = ParseInteger(text);
  if (number && *number >= 0 && *number < (int64_t{1} << 31)) return static_cast<uint32_t>(*number);
  return Error(Code::kInvalidArgument, "\"{}\" is not a whole number from 0 to 2147483647", text);
}

absl::StatusOr<uint32_t> ParsePositive(const std::string& text) {
  const uint32_t number = ParseCount(text).value_or(0);
  if (number > 0) return number;
  return Error(Code::kInvalidArgument, "\"{}\" is not a whole number from 1 to 2147483647", text);
}

absl::StatusOr<int64_t> ParseDuration(const std::string& text) {
  absl::Duration duration;
  if (double number = 0; absl::SimpleAtod(text, &number)) {
    duration = absl::Seconds(number);
  } else if (text.ends_with('d') && absl::SimpleAtod(text.substr(0, text.size() - 1), &number)) {
    duration = absl::Hours(24 * number);
  } else {
    absl::ParseDuration(text, &duration);
  }
  const int64_t ns = absl::ToInt64Nanoseconds(duration);
  if (ns > 0 && ns < kTimeLimit / 2) return ns;
  return Error(Code::kInvalidArgument, "\"{}\" is not a duration such as 90s, 15m, 2h or 7d", text);
}

absl::StatusOr<int64_t> ParseInstant(const std::string& text) {
  // A bare number might be meant as seconds ago, as Unix time or as a year.
  const bool has_unit = !text.empty() && absl::ascii_isalpha(text.back());
  if (const auto ago = ParseDuration(text); has_unit && ago.ok()) return NowNs() - *ago;
  for (const char* format : {absl::RFC3339_full, "%Y-%m-%d"}) {
    if (absl::Time time; absl::ParseTime(format, text, &time, nullptr))
      return absl::ToUnixNanos(time);
  }
  return Error(
      Code::kInvalidArgument,
      "\"{}\" is neither a time ago, such as 15m, nor an instant such as 2026-05-01T10:00:00Z",
      text);
}

absl::StatusOr<uint64_t> ParseBytes(const std::string& text) {
  const size_t digits = std::min(text.find_first_not_of("0123456789. "), text.size());
  const std::string unit = absl::AsciiStrToLower(text.substr(digits));
  const size_t power = std::string_view("kmgtp").find(unit.empty() ? ' ' : unit[0]) + 1;
  const std::string ending = unit.substr(power > 0 ? 1 : 0);
  double number = 0;
  if (absl::SimpleAtod(text.substr(0, digits), &number) &&
      (ending.empty() || ending == "b" || (power > 0 && (ending == "ib" || ending == "i")))) {
    number *= std::pow(ending == "b" ? 1000 : 1024, power);
    if (number < 0x1p63) return static_cast<uint64_t>(number);
  }
  return Error(Code::kInvalidArgument, "\"{}\" is not a size such as 512MiB or 2GB", text);
}

std::string HumanRate(double per_second, std::string_view name) {
  const bool whole = per_second >= 100 && per_second < 1e15;
  return fmt::format(
      "{} {}/s", whole ? HumanCount(std::llround(per_second)) : fmt::format("{:.3g}", per_second),
      name);
}

absl::StatusOr<double> ParsePercent(const std::string& text) {
  double percent = 0;
  if (absl::SimpleAtod(text.substr(0, text.size() - text.ends_with('%')), &percent) &&
      percent >= 0 && percent < 1e6)
    return percent / 100;
  return Error(Code::kInvalidArgument, "\"{}\" is not a percentage, such as 5", text);
}

}  // namespace steptrace
