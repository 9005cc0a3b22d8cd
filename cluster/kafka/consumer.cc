#include "cluster/kafka/consumer.h"

#include <librdkafka/rdkafka.h>

#include "trace/status.h"

namespace steptrace {

absl::StatusOr<std::unique_ptr<Consumer>> Consumer::Open(const KafkaSettings& settings) {
  std::unique_ptr<Consumer> consumer(new Consumer());
  ASSIGN_OR_RETURN(consumer->client_, KafkaClient::Open(settings, KafkaClient::kConsumer));
  consumer->queue_ = rd_kafka_queue_new(consumer->client_->handle());
  return consumer;
}

Consumer::~Consumer() {
  for (const int32_t partition : started_) rd_kafka_consume_stop(client_->topic(), partition);
  if (queue_ != nullptr) rd_kafka_queue_destroy(queue_);
}

absl::Status Consumer::Start(uint32_t partition, int64_t offset) {
  const auto number = static_cast<int32_t>(partition);
  if (started_.erase(number) > 0) rd_kafka_consume_stop(client_->topic(), number);
  if (rd_kafka_consume_start_queue(client_->topic(), number, offset, queue_) != 0)
    return client_->Failure("cannot be read", rd_kafka_last_error());
  started_.insert(number);
  return absl::OkStatus();
}

std::optional<Consumer::Record> Consumer::Next(std::chrono::milliseconds patience) {
  rd_kafka_message_t* const message =
      rd_kafka_consume_queue(queue_, static_cast<int>(patience.count()));
  if (message == nullptr) return std::nullopt;
  Record record = {.partition = static_cast<uint32_t>(message->partition),
                   .offset = message->offset,
                   .owner = {message, rd_kafka_message_destroy}};
  if (message->err == RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET) {
    record.status = absl::OutOfRangeError("");
  } else if (message->err != RD_KAFKA_RESP_ERR_NO_ERROR) {
    record.status = client_->Failure("cannot be read", message->err);
  } else {
    record.key = {static_cast<const char*>(message->key), message->key_len};
    record.value = {static_cast<const char*>(message->payload), message->len};
  }
  return record;
}

}  // namespace steptrace
