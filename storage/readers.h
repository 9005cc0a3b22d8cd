// Those who read the store for a client, and so may take any time over it.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <mutex>

#include "trace/job_scope.h"

namespace steptrace {

struct Reader {
  // To it, other jobs do not exist.
  JobScope jobs;
  // Asked now and then. Once it is true, reads fail.
  std::function<bool()> cancelled;
  // Must soon make `cancelled` true, and end any wait for the client. Called from any thread.
  std::function<void()> evict;
};

// Each is numbered as it begins. Thread-safe.
class Readers {
 public:
  uint64_t Add(const Reader& reader);
  void Remove(uint64_t number);

  uint64_t next_number() const;
  bool AnyBefore(uint64_t number) const;
  void EvictBefore(uint64_t number) const;

 private:
  mutable std::mutex mutex_;
  std::map<uint64_t, const Reader*> readers_;
  uint64_t next_number_ = 0;
};

}  // namespace steptrace
