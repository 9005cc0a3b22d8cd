// Folders that hold a process's state: private, held by one process, and marked with their format.
// Errors name the path.
#pragma once

#include <filesystem>
#include <string_view>

#include "trace/file.h"

namespace steptrace {

// If there is none, makes it for this user alone, so that it lasts through a power cut.
absl::Status MakePrivateFolder(const std::filesystem::path& folder);

// Makes a private folder if there is none, and keeps other processes out for the life of the
// result. Fails with kAlreadyExists if one is in it.
absl::StatusOr<File> ClaimFolder(const std::filesystem::path& folder);

// Checks that the folder's FORMAT file says "steptrace `kind` `version`". Fails with kNotFound if
// there is no such file.
absl::Status CheckFormat(const std::filesystem::path& folder, std::string_view kind, int version);

// As ClaimFolder, but one that is marked with another format is left untouched.
absl::StatusOr<File> ClaimFolder(const std::filesystem::path& folder, std::string_view kind,
                                 int version);

// As CheckFormat, but writes the file if there is none.
absl::Status EnsureFormat(const std::filesystem::path& folder, std::string_view kind, int version);

}  // namespace steptrace
