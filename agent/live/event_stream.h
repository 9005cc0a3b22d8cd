// One process whose events come as plain messages, and not through a ring.
#pragma once

#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "agent/live/probed_process.h"
#include "steptrace/v1/agent.pb.h"

namespace steptrace {

// Not thread-safe.
class EventStream {
 public:
  explicit EventStream(const LiveOptions& options);

  // A request that fails changes nothing. The first one says whose events they are.
  absl::Status Add(const pb::RecordRequest& request);
  // Spools the steps that are complete, or if `ended`, everything.
  absl::Status Flush(bool ended, Spool& spool);

  uint64_t steps() const { return steps_; }
  LiveCapture& capture() { return capture_; }

 private:
  absl::StatusOr<ring::Event> Convert(const pb::Event& event);
  ring::Name Intern(const std::string& text, ring::Kind kind);

  const LiveOptions& options_;
  LiveCapture capture_;
  std::vector<std::string> texts_ = {"(unnamed)"};
  absl::flat_hash_map<std::string, uint32_t> places_;
  size_t text_bytes_ = 0;
  uint64_t position_ = 0;
  uint64_t steps_ = 0;
  int64_t last_number_ = 0;
  int64_t last_step_end_ns_ = 0;
  // The latest time in any event, which stands for the client's clock.
  int64_t now_ns_ = 0;
};

}  // namespace steptrace
