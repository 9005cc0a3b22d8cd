// Keeps an eye on where the log ends, which tells how far behind this collector is.
#pragma once

#include <atomic>
#include <thread>

#include "cluster/holdings.h"
#include "query/caveats.h"
#include "storage/store.h"

namespace steptrace {

// Thread-safe. What it is given must outlive it.
class LogWatch {
 public:
  LogWatch(const Topic& topic, Holdings& holdings, const Store& store);

  // Waits a moment for all that Kafka has acknowledged of these partitions to be applied. The
  // result says what is still lacking. While Kafka is silent, what had been applied is taken to be
  // all.
  Caveats CatchUp(const PartitionSet& partitions) const;

 private:
  absl::StatusOr<Offsets> Look(const PartitionSet& partitions, Topic::Patience patience) const;
  void Work(const Store& store, const std::stop_token& stop);

  const Topic& topic_;
  Holdings& holdings_;
  std::atomic<bool> kafka_answers_ = true;
  std::jthread thread_;
};

}  // namespace steptrace
