// The agent that `run` starts where the node has none. It is a process of its own, so that nothing
// which happens to it can happen to the job.
#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "cli/connection.h"
#include "cli/run/child.h"
#include "trace/file.h"

namespace steptrace {

class OwnAgent {
 public:
  // Its state is in the first folder under `home` that no other run has, among those for this host,
  // target and credentials. So it also sends what an earlier run left there.
  static absl::StatusOr<std::unique_ptr<OwnAgent>> Start(const Children& children,
                                                         const Target& target,
                                                         const std::filesystem::path& home,
                                                         const std::string& run);
  // Stops it, by force if need be.
  ~OwnAgent();

  // Starts it again if it has died.
  absl::Status Tend();

  const std::filesystem::path& socket() const { return socket_; }
  const std::filesystem::path& state() const { return state_; }

 private:
  OwnAgent(const Children& children, Target target)
      : children_(children), target_(std::move(target)) {}
  bool Runs();

  const Children& children_;
  const Target target_;
  std::filesystem::path state_;
  std::filesystem::path socket_;
  File claim_;
  // A byte here stops it. If this is only closed, it stays for as long as the job does.
  File orders_;
  pid_t process_ = 0;
};

}  // namespace steptrace
