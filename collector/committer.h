// The thread that writes. Whatever arrives during one sync goes into the next, so agents share
// them.
#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <mutex>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "collector/applier.h"
#include "collector/intake.h"

namespace steptrace {

// Destroying it applies what was submitted, and brings the roll-ups up to date.
class Committer : public Intake {
 public:
  // Nothing else may apply anything while the committer lives.
  Committer(Applier& applier, Store& store);

  void Submit(pb::UploadRequest request, size_t bytes, std::chrono::microseconds linger,
              Done done) override;
  absl::StatusOr<pb::DeleteResponse> Delete(const std::string& job,
                                            const std::stop_token& stop) override;

  // Runs the task on the committer's thread, between two commits, and waits for it.
  absl::Status Run(std::function<absl::Status(Applier&)> task);

  // Requests wait while the store's written_bytes() is at least this.
  void AllowUpTo(uint64_t written_bytes);
  bool holding() const { return store_.written_bytes() >= allowed_bytes_; }

  // A commit closes with the request that takes it past this.
  uint64_t commit_bytes() const;

 private:
  struct Upload {
    pb::UploadRequest request;
    size_t bytes;
    Done done;
  };

  void Work(const std::stop_token& stop);
  // It needs the lock, and lets go of it.
  void CommitSome(std::unique_lock<std::mutex>& lock);
  void Report(const absl::Status& status);

  Applier& applier_;
  Store& store_;
  absl::StatusCode reported_ = absl::StatusCode::kOk;
  std::mutex mutex_;
  std::condition_variable_any submitted_;
  std::deque<Upload> uploads_;
  std::vector<std::packaged_task<absl::Status(Applier&)>> tasks_;
  std::atomic<uint64_t> allowed_bytes_ = UINT64_MAX;
  std::chrono::steady_clock::time_point due_;
  std::jthread thread_;
};

}  // namespace steptrace
