// zstd, with the settings that suit what we store. Safe to call from any thread.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace steptrace {

// For bytes that repeat. The parts go into one frame, each large one with its own entropy tables.
std::string Compress(std::span<const std::string_view> parts);
inline std::string Compress(std::string_view bytes) { return Compress({&bytes, 1}); }

// For bytes that have a skewed distribution but do not repeat.
std::string CompressNoise(std::string_view bytes);

// Fails on damage, and on a frame that would inflate beyond 256 MiB.
absl::StatusOr<std::string> Decompress(std::string_view frame);

}  // namespace steptrace
