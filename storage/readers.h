// Those who read the store for a client, and so may take any time over it.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <mutex>

#include <optional>
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "storage/keys.h"
#include "storage/partitions.h"
#include "trace/job_scope.h"

namespace steptrace {

// The partitions of a cluster that a reader takes from other collectors' stores.
class Elsewhere {
 public:
  using Visitor = absl::FunctionRef<absl::Status(std::string_view key, std::string_view value)>;

  virtual ~Elsewhere() = default;
  // The keys must be of that partition. The visitor may scan too.
  virtual absl::Status Scan(uint32_t partition, const KeyRange& keys, Visitor visit) = 0;
  // In all of them that can be reached, and in no order.
  virtual absl::Status ScanAll(const KeyRange& keys, Visitor visit) = 0;
};

struct Reader {
  // To it, other jobs do not exist.
  JobScope jobs;
  // Asked now and then. Once it is true, reads soon fail.
  std::function<bool()> cancelled;
  // Must soon make `cancelled` true, and end any wait for the client. Called from any thread.
  std::function<void()> evict;
  // In a cluster, those that it reads from this store. The others' jobs do not exist either, unless
  // it can read them elsewhere.
  std::optional<Partitions> partitions;
  Elsewhere* elsewhere = nullptr;

  bool SeesHere(std::string_view job) const {
    return jobs.Covers(job) && (!partitions || partitions->Has(job));
  }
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
