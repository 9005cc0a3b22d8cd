// Makes the topic, and asks the brokers about it.
#pragma once

#include "cluster/kafka/client.h"
#include "storage/partitions.h"

namespace steptrace {

// By partition.
using Offsets = std::map<uint32_t, int64_t>;

// Thread-safe. Calls fail with kUnavailable if the brokers do not answer in time.
class Topic {
 public:
  using Patience = std::chrono::milliseconds;

  static absl::StatusOr<std::unique_ptr<Topic>> Open(const KafkaSettings& settings);

  const std::string& name() const { return name_; }

  // Its name, and the id of the brokers' cluster.
  absl::StatusOr<std::string> Identity(Patience patience) const;

  // Fails with kNotFound if there is no such topic.
  absl::StatusOr<uint32_t> CountPartitions(Patience patience) const;
  // Succeeds too if another has just made it.
  absl::Status Create(uint32_t partitions, uint32_t replicas) const;
  // Fails with kFailedPrecondition if its settings would refuse or lose our records.
  absl::Status CheckSettings() const;

  // The oldest offsets that it has, and those that the next records will get.
  absl::StatusOr<Offsets> Starts(const PartitionSet& partitions, Patience patience) const;
  absl::StatusOr<Offsets> Ends(const PartitionSet& partitions, Patience patience) const;

 private:
  Topic(std::string name, std::unique_ptr<KafkaClient> client)
      : name_(std::move(name)), client_(std::move(client)) {}
  absl::StatusOr<Offsets> Find(int64_t which, const PartitionSet& partitions,
                               Patience patience) const;

  const std::string name_;
  const std::unique_ptr<KafkaClient> client_;
};

}  // namespace steptrace
