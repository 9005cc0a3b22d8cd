// The thread that writes. Whatever arrives during one sync goes into the next, so agents share
// them.
#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "collector/applier.h"

namespace steptrace {

// Destroying it applies what was submitted, and brings the roll-ups up to date.
class Committer {
 public:
  using Done = std::function<void(absl::StatusOr<pb::UploadResponse>)>;

  // Nothing else may apply anything while the committer lives.
  explicit Committer(Applier& applier);

  // Does not wait. Calls `done` on the committer's thread, in the order of submission.
  // The request may wait up to `linger` for others to share its sync.
  void Submit(pb::UploadRequest request, std::chrono::microseconds linger, Done done);

 private:
  void Run(const std::stop_token& stop);
  void Report(const absl::Status& status);

  Applier& applier_;
  absl::StatusCode reported_ = absl::StatusCode::kOk;
  std::mutex mutex_;
  std::condition_variable_any submitted_;
  // These two are parallel.
  std::vector<pb::UploadRequest> requests_;
  std::vector<Done> callbacks_;
  std::chrono::steady_clock::time_point due_;
  std::jthread thread_;
};

}  // namespace steptrace
