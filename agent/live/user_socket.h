// Unix sockets that know which user is at the other end.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "trace/file.h"

namespace steptrace {

struct UserConnection {
  // It does not block.
  File socket;
  uid_t user;
};

// For this user alone, unless `all_users`. It replaces a socket that is there.
absl::StatusOr<File> ListenForUsers(const std::filesystem::path& path, bool all_users);

// Absent if nobody is waiting.
std::optional<UserConnection> AcceptUser(const File& listener);

// What the names of the user's jobs must start with: "alice/", or nothing for root and ourselves.
std::string JobPrefixOf(uid_t user);

}  // namespace steptrace
