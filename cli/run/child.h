// The processes that `run` starts.
#pragma once

#include <sys/types.h>

#include <csignal>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace steptrace {

using Variables = std::map<std::string, std::string>;
Variables CurrentVariables();

class Children {
 public:
  // Holds back the signals that are to be passed on. Make it before any thread is started.
  Children();

  // `descriptors` become the child's 0, 1, 2 and so on. With any, it gets a session of its own, and
  // so no signals from the terminal. Fails with kNotFound if there is no such program.
  absl::StatusOr<pid_t> Start(const std::vector<std::string>& words, const Variables& variables,
                              const std::vector<int>& descriptors = {}) const;

  // Passes signals on to `child` until it ends, and returns its status as wait(2) gives it. Calls
  // `tend` about once a second.
  int Follow(pid_t child, const std::function<void()>& tend) const;

  // From now on, SIGINT or the passing of that time ends this process as EndLike does.
  static void GiveUpAfter(unsigned seconds, int wait_status);
  // Exits with the same code, or dies of the same signal.
  [[noreturn]] static void EndLike(int wait_status);

 private:
  sigset_t held_;
  sigset_t before_;
};

}  // namespace steptrace
