// What every reader of a file format gives, and the one place that picks a reader.
#pragma once

#include <atomic>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "trace/capture_encoder.h"

namespace steptrace {

class LogRules;

struct ReadOptions {
  // RE2 patterns for communication kernels, beside the known libraries.
  std::vector<std::string> comm_patterns;
  // Without them, logs are not read.
  std::shared_ptr<const LogRules> log_rules;
  // Bytes read from disk are added to it. Not owned.
  std::atomic<uint64_t>* progress = nullptr;
  // For one file. The result does not depend on it.
  size_t threads = 1;
};

using Drafts = std::vector<CaptureDraft>;

// Reads a file in any known format, plain or compressed. It gives at least one capture, with the
// job, rank and host that the file itself gives, if any. A file that was cut short gives what it
// holds, except that a compressed log is refused.
//
// Fails with kUnimplemented if the file is not a trace, and with kUnavailable if it is empty or
// ends too early to be read, as one that is still being written does. Errors leave out the path.
absl::StatusOr<Drafts> ReadTraceFile(const std::filesystem::path& path, const ReadOptions& options);

// Whether it is one of the files that TensorFlow derives from a profile and writes beside it.
bool IsDerivedFile(const std::filesystem::path& path);

}  // namespace steptrace
