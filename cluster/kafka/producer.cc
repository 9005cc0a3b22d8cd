#include "cluster/kafka/producer.h"

#include <librdkafka/rdkafka.h>

#include "trace/status.h"

namespace steptrace {
namespace {

struct Awaited {
  Producer::Record* record;
  size_t* count;
};

void OnDelivery(rd_kafka_t* /*handle*/, const rd_kafka_message_t* message, void* client) {
  const auto& [record, count] = *static_cast<Awaited*>(message->_private);
  --*count;
  if (message->err == RD_KAFKA_RESP_ERR_NO_ERROR) {
    record->offset = message->offset;
  } else {
    record->offset =
        static_cast<KafkaClient*>(client)->Failure("did not take the data", message->err);
  }
}

}  // namespace

absl::StatusOr<std::unique_ptr<Producer>> Producer::Open(const KafkaSettings& settings) {
  std::unique_ptr<Producer> producer(new Producer(settings));
  RETURN_IF_ERROR(producer->Reopen());
  return producer;
}

absl::Status Producer::Reopen() {
  ASSIGN_OR_RETURN(client_,
                   KafkaClient::Open(settings_, KafkaClient::kProducer, [](rd_kafka_conf_t* conf) {
                     rd_kafka_conf_set_dr_msg_cb(conf, OnDelivery);
                   }));
  return absl::OkStatus();
}

void Producer::Write(std::span<Record> records, const std::stop_token& stop) {
  const std::lock_guard lock(mutex_);
  size_t count = 0;
  std::vector<Awaited> awaited;
  awaited.reserve(records.size());
  for (Record& record : records) {
    awaited.push_back({&record, &count});
    if (rd_kafka_produce(client_->topic(), static_cast<int32_t>(record.partition), 0,
                         record.value.data(), record.value.size(), kRecordKey.data(),
                         kRecordKey.size(), &awaited.back()) == 0) {
      ++count;
    } else {
      record.offset = client_->Failure("did not take the data", rd_kafka_last_error());
    }
  }
  // A request to a broker that hangs outlasts its records' own timeout.
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(25);
  while (count > 0) {
    if (stop.stop_requested() || std::chrono::steady_clock::now() > deadline)
      rd_kafka_purge(client_->handle(), RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_INFLIGHT);
    rd_kafka_poll(client_->handle(), 100);
  }
  // An idempotent producer that has lost its place among the sequence numbers never finds it again.
  if (!stop.stop_requested() &&
      std::ranges::any_of(records, [](const Record& record) { return !record.offset.ok(); }))
    Reopen().IgnoreError();
}

}  // namespace steptrace
