#include "trace/quantities.h"
#include "absl/time/time.h"

#include <fmt/core.h>

#include <array>

namespace steptrace {
namespace {

// Four significant digits.
std::string Rounded(double value, std::string_view unit) {
  const int decimals = value < 9.9995 ? 3 : value < 99.995 ? 2 : 1;
  return fmt::format("{:.{}f} {}", value, decimals, unit);
}

}  // namespace

std::string HumanDuration(double ns) {
  if (ns < 1e3) return fmt::format("{:.0f} ns", ns);
  if (ns < 1e6) return Rounded(ns / 1e3, "µs");
  if (ns < 1e9) return Rounded(ns / 1e6, "ms");
  if (ns < 600e9) return Rounded(ns / 1e9, "s");
  return ns < 7200e9 ? Rounded(ns / 60e9, "min") : Rounded(ns / 3600e9, "h");
}

std::string HumanBytes(uint64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  static constexpr auto kUnits = std::to_array({"KiB", "MiB", "GiB", "TiB", "PiB"});
  double value = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; value >= 1024 && unit + 1 < kUnits.size(); ++unit) value /= 1024;
  return fmt::format("{:.{}f} {}", value, value < 100 ? 2 : 1, kUnits[unit]);
}

std::string Rfc3339(int64_t unix_ns) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%E9SZ", absl::FromUnixNanos(unix_ns),
                          absl::UTCTimeZone());
}

std::string HumanCount(uint64_t count) {
  return count < 1000 ? std::to_string(count)
                      : fmt::format("{},{:03}", HumanCount(count / 1000), count % 1000);
}

std::string Counted(uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", HumanCount(count), noun, count == 1 ? "" : "s");
}

}  // namespace steptrace
