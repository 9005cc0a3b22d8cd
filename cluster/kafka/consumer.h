// Reads partitions of the topic from given offsets. It is in no group, and commits nothing.
#pragma once

#include <optional>
#include <set>

#include "cluster/kafka/client.h"

struct rd_kafka_queue_s;
struct rd_kafka_message_s;

namespace steptrace {

// Not thread-safe.
class Consumer {
 public:
  // It must not outlive the consumer.
  struct Record {
    uint32_t partition;
    int64_t offset;
    std::string_view key;
    std::string_view value;
    // With kOutOfRange, the partition lacks the offset, and is read no further until started again.
    absl::Status status;
    std::shared_ptr<rd_kafka_message_s> owner;
  };

  static absl::StatusOr<std::unique_ptr<Consumer>> Open(const KafkaSettings& settings);
  ~Consumer();

  absl::Status Start(uint32_t partition, int64_t offset);
  std::optional<Record> Next(std::chrono::milliseconds patience);

 private:
  Consumer() = default;

  std::unique_ptr<KafkaClient> client_;
  rd_kafka_queue_s* queue_ = nullptr;
  std::set<int32_t> started_;
};

}  // namespace steptrace
