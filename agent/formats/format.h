// What every reader of a file format gives, and the one place that picks a reader.
#pragma once

#include <atomic>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "trace/capture_encoder.h"

namespace steptrace {

struct ReadOptions {
  // RE2 patterns for communication kernels, beside the known libraries.
  std::vector<std::string> comm_patterns;
  // Bytes read from disk are added to it. Not owned.
  std::atomic<uint64_t>* progress = nullptr;
};

// Reads a file in any known format, plain or gzipped. The result has the job, rank and host that
// the trace itself gives, if any. A file that was cut short gives what it holds, and is marked
// `replaceable`.
//
// Fails with kUnimplemented if the file is not a trace, and with kUnavailable if it is empty or
// ends before its first event, as one that is still being written does. Errors leave out the path.
absl::StatusOr<CaptureDraft> ReadTraceFile(const std::filesystem::path& path,
                                           const ReadOptions& options);

}  // namespace steptrace
