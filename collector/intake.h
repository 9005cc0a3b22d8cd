// Where uploads go: into the store, or into a cluster's log.
#pragma once

#include <chrono>
#include <functional>
#include <stop_token>
#include <string>

#include "absl/status/statusor.h"
#include "steptrace/v1/ingest.pb.h"
#include "trace/vocabulary.h"

namespace steptrace {

// Thread-safe.
class Intake {
 public:
  using Done = std::function<void(absl::StatusOr<pb::UploadResponse>)>;

  virtual ~Intake() = default;

  // Does not wait. Calls `done` on a thread of its own, in the order of submission.
  // The request, of `bytes` on the wire, may wait up to `linger` for others to share its write.
  virtual void Submit(pb::UploadRequest request, size_t bytes, std::chrono::microseconds linger,
                      Done done) = 0;

  // Fails with kNotFound if there is no such job. `stop` ends only the freeing of its space.
  virtual absl::StatusOr<pb::DeleteResponse> Delete(const std::string& job,
                                                    const std::stop_token& stop) = 0;
};

}  // namespace steptrace
