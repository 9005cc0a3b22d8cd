// Appends records to the topic.
#pragma once

#include <span>
#include <stop_token>

#include "cluster/kafka/client.h"

namespace steptrace {

// The key of each of our records. It gives the version of the value's format.
inline constexpr std::string_view kRecordKey = "steptrace 1";

// Thread-safe, and one write is done at a time.
class Producer {
 public:
  struct Record {
    uint32_t partition;
    std::string value;
    // Set by Write. After a failure, the record may or may not be in the log.
    absl::StatusOr<int64_t> offset = absl::UnknownError("not written");
  };

  static absl::StatusOr<std::unique_ptr<Producer>> Open(const KafkaSettings& settings);

  // Waits until each record has failed or is on all in-sync replicas. A partition's keep their
  // order.
  void Write(std::span<Record> records, const std::stop_token& stop);

 private:
  explicit Producer(KafkaSettings settings) : settings_(std::move(settings)) {}
  absl::Status Reopen();

  const KafkaSettings settings_;
  std::mutex mutex_;
  std::unique_ptr<KafkaClient> client_;
};

}  // namespace steptrace
