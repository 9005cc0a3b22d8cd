// A librdkafka handle, for one topic. Only cluster/kafka/ includes librdkafka's header.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "absl/status/statusor.h"

struct rd_kafka_s;
struct rd_kafka_conf_s;
struct rd_kafka_topic_s;

namespace steptrace {

// Holds the largest request that a collector takes.
inline constexpr int kLargestRecordBytes = 17 << 20;

using KafkaProperties = std::map<std::string, std::string>;

struct KafkaSettings {
  std::string brokers;
  std::string topic = "steptrace";
  // The operator's own, such as those for TLS and SASL.
  KafkaProperties properties;
};

// Lines of `name=value`. It refuses those on which our promises rest, and no error repeats a value.
absl::StatusOr<KafkaProperties> ReadKafkaProperties(const std::filesystem::path& path);

// Thread-safe.
class KafkaClient {
 public:
  enum Kind { kInspector, kProducer, kConsumer };

  // It connects later, and by itself.
  static absl::StatusOr<std::unique_ptr<KafkaClient>> Open(
      const KafkaSettings& settings, Kind kind, void (*prepare)(rd_kafka_conf_s*) = nullptr);
  ~KafkaClient();

  rd_kafka_s* handle() const { return handle_; }
  rd_kafka_topic_s* topic() const { return topic_; }

  // "Kafka `what`: ", librdkafka's error, and the cause of any recent failure to connect.
  absl::Status Failure(std::string_view what, int error) const;

 private:
  explicit KafkaClient(Kind kind) : kind_(kind) {}
  static void Log(const rd_kafka_s* handle, int level, const char* facility, const char* text);

  const Kind kind_;
  rd_kafka_s* handle_ = nullptr;
  rd_kafka_topic_s* topic_ = nullptr;
  mutable std::mutex mutex_;
  std::string last_failure_;
  std::chrono::steady_clock::time_point last_failure_time_;
};

}  // namespace steptrace
