// Making and passing on absl::Status.
#pragma once

#include <fmt/core.h>

#include <cerrno>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace steptrace {

using Code = absl::StatusCode;

template <typename... Args>
absl::Status Error(Code code, fmt::format_string<Args...> format, Args&&... args) {
  return {code, fmt::format(format, std::forward<Args>(args)...)};
}

inline std::string Message(const absl::Status& status) { return std::string(status.message()); }

// Puts `context` before the message of a failure.
inline absl::Status Within(std::string_view context, const absl::Status& status) {
  return status.ok() ? status : Error(status.code(), "{}: {}", context, Message(status));
}

// The failure of the system call that has just been made: kNotFound if there is no such file, and
// otherwise kUnknown, so that it is never taken for one of our own verdicts.
inline absl::Status SystemError(std::string_view context) {
  const int number = errno;
  return Error(number == ENOENT ? Code::kNotFound : Code::kUnknown, "{}: {}", context,
               std::generic_category().message(number));
}

}  // namespace steptrace

#define STEPTRACE_JOIN_INNER(a, b) a##b
#define STEPTRACE_JOIN(a, b) STEPTRACE_JOIN_INNER(a, b)

// Each use has a name of its own, so that one may stand in a lambda inside another.
#define RETURN_IF_ERROR(expression) \
  STEPTRACE_RETURN_IF_ERROR(STEPTRACE_JOIN(status_, __COUNTER__), expression)

// NOLINTBEGIN(bugprone-macro-parentheses): `name` and `target` are declared.
#define STEPTRACE_RETURN_IF_ERROR(name, expression)                \
  do {                                                             \
    if (absl::Status name = (expression); !name.ok()) return name; \
  } while (false)

#define ASSIGN_OR_RETURN(target, expression)                                                      \
  auto STEPTRACE_JOIN(result_, __LINE__) = (expression);                                          \
  if (!STEPTRACE_JOIN(result_, __LINE__).ok()) return STEPTRACE_JOIN(result_, __LINE__).status(); \
  target = *std::move(STEPTRACE_JOIN(result_, __LINE__))
// NOLINTEND(bugprone-macro-parentheses)
