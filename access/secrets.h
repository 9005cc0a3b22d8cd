// Files that hold tokens or keys. No error repeats what is in them.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace steptrace {

// Refuses a file that every user may read or write.
absl::StatusOr<std::string> ReadSecrets(const std::filesystem::path& path);

absl::Status CheckToken(std::string_view token);

// For a file with one token, and perhaps white space around it.
absl::StatusOr<std::string> ReadToken(const std::filesystem::path& path);

}  // namespace steptrace
