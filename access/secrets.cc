#include "access/secrets.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "trace/file.h"
#include "trace/status.h"
#include "trace/text.h"

namespace steptrace {

namespace fs = std::filesystem;

absl::StatusOr<std::string> ReadSecrets(const fs::path& path) {
  std::error_code ignored;
  // What was given may be the secret itself.
  if (!fs::exists(path, ignored) && !path.has_parent_path() && CheckToken(path.native()).ok()) {
    return Error(Code::kNotFound,
                 "there is no file named {}..., and a secret must be given in a file",
                 Printable(path.native().substr(0, 4)));
  }
  ASSIGN_OR_RETURN(const std::string text, ReadWholeFile(path));
  if ((fs::status(path, ignored).permissions() &
       (fs::perms::others_read | fs::perms::others_write)) != fs::perms::none) {
    return Error(Code::kFailedPrecondition,
                 "{0} holds secrets, and is open to every user. Run: chmod o-rw {0}",
                 path.string());
  }
  return std::string(WithoutByteOrderMark(text));
}

absl::Status CheckToken(std::string_view token) {
  if (token.size() >= 16 && token.size() <= 1024 && std::ranges::all_of(token, absl::ascii_isgraph))
    return absl::OkStatus();
  return absl::FailedPreconditionError(
      "a token is one word of 16 to 1,024 ASCII characters. `openssl rand -hex 24` makes one");
}

absl::StatusOr<std::string> ReadToken(const fs::path& path) {
  ASSIGN_OR_RETURN(std::string token, ReadSecrets(path));
  absl::StripAsciiWhitespace(&token);
  RETURN_IF_ERROR(Within(path.string(), CheckToken(token)));
  return token;
}

}  // namespace steptrace
