// A progress bar on standard error, if that is a terminal.
#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <thread>

namespace steptrace {

// It shows for as long as it lives, unless that is too short to notice.
class ProgressBar {
 public:
  ProgressBar(std::string label, uint64_t total);

  // Any thread may add to it.
  std::atomic<uint64_t>& done() { return done_; }

 private:
  std::atomic<uint64_t> done_ = 0;
  std::jthread thread_;
};

}  // namespace steptrace
