// Quantities as people read and type them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "trace/quantities.h"

namespace steptrace {

// Empty if the share is absent.
std::string Percent(std::optional<double> share);
// "12,500 tokens/s".
std::string HumanRate(double per_second, std::string_view name);
std::string Ago(int64_t unix_ns);

// Absent if `whole` is zero.
template <typename Part, typename Whole>
std::optional<double> Share(Part part, Whole whole) {
  if (whole == 0) return std::nullopt;
  return static_cast<double>(part) / static_cast<double>(whole);
}

// These fail with a message that shows what to type.
absl::StatusOr<uint32_t> ParseCount(const std::string& text);
absl::StatusOr<uint32_t> ParsePositive(const std::string& text);
// "5" or "5%", as a share.
absl::StatusOr<double> ParsePercent(const std::string& text);
// "90s", "15m", "1h30m", "2d", or a bare number of seconds. Above zero, and in nanoseconds.
absl::StatusOr<int64_t> ParseDuration(const std::string& text);
// A duration ago, or RFC 3339. In Unix time.
absl::StatusOr<int64_t> ParseInstant(const std::string& text);
// "512MiB", "2GB", or a bare number of bytes.
absl::StatusOr<uint64_t> ParseBytes(const std::string& text);

}  // namespace steptrace
