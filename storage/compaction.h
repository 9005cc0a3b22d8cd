// Gives the disk back the space of what has been deleted. Only storage/ includes this.
#pragma once

#include <atomic>

#include "storage/database.h"
#include "storage/store.h"

namespace steptrace {

// It copies at most `spare_bytes` of blocks at a time, or one file if that is more. It stops soon
// after `cancelled` is set.
absl::Status Compact(const Database& database, const Reclaiming& what, uint64_t spare_bytes,
                     std::atomic<bool>& cancelled);

}  // namespace steptrace
