// Reads files in parallel and sends them straight to a collector. It needs no spool, because the
// files themselves can be read again.
#pragma once

#include <functional>
#include <span>
#include <string>

#include "absl/status/status.h"
#include "agent/file_listing.h"
#include "agent/formats/format.h"
#include "agent/identity.h"
#include "agent/uplink.h"
#include "trace/flaws.h"

namespace steptrace {

struct ImportResult {
  enum Outcome { kStored, kDuplicate, kSkipped, kFailed };

  const ListedFile* file = nullptr;
  Outcome outcome = kDuplicate;
  // Why it was skipped or failed, or how a duplicate differs.
  std::string message;
  // These are set if it was read.
  std::string job;
  uint64_t steps = 0;
  uint64_t events = 0;
  // Of a log.
  uint64_t findings = 0;
  FlawCounts flaws;
};

struct ImportOptions {
  IdentitySources identity;
  ReadOptions read;
  size_t threads = 1;
};

// Calls `report` for each file once its fate is known, from any thread but never two at once.
// Returns when all is stored. A bad file does not stop the others: only the uplink can fail this.
absl::Status ImportFiles(std::span<const ListedFile> files, const ImportOptions& options,
                         Uplink& uplink, const std::function<void(const ImportResult&)>& report);

}  // namespace steptrace
