#include "cluster/kafka/topic.h"

#include <librdkafka/rdkafka.h>
#include <spdlog/spdlog.h>

#include <array>
#include <span>

#include "absl/functional/function_ref.h"
#include "trace/status.h"
#include "trace/text.h"

namespace steptrace {
namespace {

template <typename Object>
auto Own(Object* object, void (*destroy)(Object*)) {
  return std::unique_ptr<Object, void (*)(Object*)>(object, destroy);
}

using Event = decltype(Own<rd_kafka_event_t>(nullptr, nullptr));

// Makes a request of the admin API, and waits for its result.
absl::StatusOr<Event> Administer(
    const KafkaClient& client, std::string_view failing,
    absl::FunctionRef<void(const rd_kafka_AdminOptions_t*, rd_kafka_queue_t*)> ask) {
  constexpr int kPatienceMs = 30'000;
  const auto queue = Own(rd_kafka_queue_new(client.handle()), rd_kafka_queue_destroy);
  const auto options = Own(rd_kafka_AdminOptions_new(client.handle(), RD_KAFKA_ADMIN_OP_ANY),
                           rd_kafka_AdminOptions_destroy);
  rd_kafka_AdminOptions_set_request_timeout(options.get(), kPatienceMs, nullptr, 0);
  ask(options.get(), queue.get());
  Event event = Own(rd_kafka_queue_poll(queue.get(), -1), rd_kafka_event_destroy);
  if (const auto error = rd_kafka_event_error(event.get())) return client.Failure(failing, error);
  return event;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Topic>> Topic::Open(const KafkaSettings& settings) {
  ASSIGN_OR_RETURN(auto client, KafkaClient::Open(settings, KafkaClient::kInspector));
  return std::unique_ptr<Topic>(new Topic(settings.topic, std::move(client)));
}

absl::StatusOr<std::string> Topic::Identity(Patience patience) const {
  if (const absl::Status status = CountPartitions(patience).status(); !absl::IsNotFound(status))
    RETURN_IF_ERROR(status);
  char* const id = rd_kafka_clusterid(client_->handle(), static_cast<int>(patience.count()));
  if (id == nullptr) return absl::UnavailableError("Kafka does not give the id of its cluster");
  std::string identity = fmt::format("{} of Kafka's cluster {}", name_, Printable(id));
  rd_kafka_mem_free(client_->handle(), id);
  return identity;
}

absl::StatusOr<uint32_t> Topic::CountPartitions(Patience patience) const {
  const rd_kafka_metadata_t* found = nullptr;
  if (const auto error = rd_kafka_metadata(client_->handle(), 0, client_->topic(), &found,
                                           static_cast<int>(patience.count())))
    return client_->Failure("does not answer", error);
  const auto metadata = Own(found, rd_kafka_metadata_destroy);
  if (metadata->topic_cnt != 1 || metadata->topics->err == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART)
    return Error(Code::kNotFound, "Kafka has no topic {}", name_);
  if (metadata->topics->err != RD_KAFKA_RESP_ERR_NO_ERROR)
    return client_->Failure("does not show the topic " + name_, metadata->topics->err);
  return metadata->topics->partition_cnt;
}

absl::Status Topic::Create(uint32_t partitions, uint32_t replicas) const {
  const std::string failing = "cannot make the topic " + name_;
  std::array<char, 256> why{};
  const auto topic = Own(rd_kafka_NewTopic_new(name_.c_str(), static_cast<int>(partitions),
                                               static_cast<int>(replicas), why.data(), why.size()),
                         rd_kafka_NewTopic_destroy);
  if (!topic) return Error(Code::kFailedPrecondition, "Kafka {}: {}", failing, why.data());
  for (const auto& [name, value] :
       KafkaProperties{{"max.message.bytes", std::to_string(kLargestRecordBytes)},
                       {"min.insync.replicas", std::to_string(replicas / 2 + 1)},
                       {"cleanup.policy", "delete"},
                       {"unclean.leader.election.enable", "false"}})
    rd_kafka_NewTopic_set_config(topic.get(), name.c_str(), value.c_str());
  rd_kafka_NewTopic_t* list = topic.get();
  ASSIGN_OR_RETURN(const Event event, Administer(*client_, failing, [&](auto options, auto queue) {
                     rd_kafka_CreateTopics(client_->handle(), &list, 1, options, queue);
                   }));
  size_t count = 0;
  const rd_kafka_topic_result_t* const result =
      *rd_kafka_CreateTopics_result_topics(rd_kafka_event_CreateTopics_result(event.get()), &count);
  const rd_kafka_resp_err_t error = rd_kafka_topic_result_error(result);
  if (error == RD_KAFKA_RESP_ERR_TOPIC_ALREADY_EXISTS) return absl::OkStatus();
  if (error == RD_KAFKA_RESP_ERR_NO_ERROR) {
    spdlog::info("made the topic {}, with {} partitions and {} replicas", name_, partitions,
                 replicas);
    return absl::OkStatus();
  }
  const char* const cause = rd_kafka_topic_result_error_string(result);
  return Error(Code::kFailedPrecondition, "Kafka {}: {} {}", failing,
               cause != nullptr ? cause : rd_kafka_err2str(error),
               error == RD_KAFKA_RESP_ERR_INVALID_REPLICATION_FACTOR
                   ? "Start more brokers, or lower --kafka-replicas"
                   : "Have it made as docs/cluster.md says");
}

absl::Status Topic::CheckSettings() const {
  const std::string failing = "does not show the settings of the topic " + name_;
  const auto resource = Own(rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, name_.c_str()),
                            rd_kafka_ConfigResource_destroy);
  rd_kafka_ConfigResource_t* list = resource.get();
  ASSIGN_OR_RETURN(const Event event, Administer(*client_, failing, [&](auto options, auto queue) {
                     rd_kafka_DescribeConfigs(client_->handle(), &list, 1, options, queue);
                   }));
  size_t count = 0;
  const rd_kafka_ConfigResource_t* const result = *rd_kafka_DescribeConfigs_result_resources(
      rd_kafka_event_DescribeConfigs_result(event.get()), &count);
  if (const auto error = rd_kafka_ConfigResource_error(result))
    return client_->Failure(failing, error);
  const rd_kafka_ConfigEntry_t** const entries = rd_kafka_ConfigResource_configs(result, &count);
  for (const rd_kafka_ConfigEntry_t* entry : std::span(entries, count)) {
    if (rd_kafka_ConfigEntry_value(entry) == nullptr) continue;
    const std::string_view name = rd_kafka_ConfigEntry_name(entry);
    const std::string_view value = rd_kafka_ConfigEntry_value(entry);
    const auto must_be = [&](const auto& wanted) {
      return Error(Code::kFailedPrecondition, "the topic {} has {}={}. Set it to {}", name_, name,
                   value, wanted);
    };
    if (name == "max.message.bytes" && ParseInteger(value) < kLargestRecordBytes)
      return must_be(kLargestRecordBytes);
    if (name == "cleanup.policy" && value != "delete") return must_be("delete");
    if (name == "unclean.leader.election.enable" && value != "false") return must_be("false");
    if (name == "min.insync.replicas" && value == "1")
      spdlog::warn("the topic {} has min.insync.replicas=1, so one broker can lose data", name_);
  }
  return absl::OkStatus();
}

absl::StatusOr<Offsets> Topic::Starts(const PartitionSet& partitions, Patience patience) const {
  return Find(RD_KAFKA_OFFSET_BEGINNING, partitions, patience);
}

absl::StatusOr<Offsets> Topic::Ends(const PartitionSet& partitions, Patience patience) const {
  return Find(RD_KAFKA_OFFSET_END, partitions, patience);
}

// The protocol takes those two as times, and this way one request to each broker does for all.
absl::StatusOr<Offsets> Topic::Find(int64_t which, const PartitionSet& partitions,
                                    Patience patience) const {
  Offsets offsets;
  if (partitions.empty()) return offsets;
  const auto list = Own(rd_kafka_topic_partition_list_new(static_cast<int>(partitions.size())),
                        rd_kafka_topic_partition_list_destroy);
  for (const uint32_t partition : partitions) {
    rd_kafka_topic_partition_list_add(list.get(), name_.c_str(), static_cast<int32_t>(partition))
        ->offset = which;
  }
  rd_kafka_resp_err_t error =
      rd_kafka_offsets_for_times(client_->handle(), list.get(), static_cast<int>(patience.count()));
  for (const rd_kafka_topic_partition_t& found : std::span(list->elems, list->cnt)) {
    if (error == RD_KAFKA_RESP_ERR_NO_ERROR && found.offset < 0)
      error = found.err != RD_KAFKA_RESP_ERR_NO_ERROR ? found.err
                                                      : RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE;
    offsets[found.partition] = found.offset;
  }
  if (error == RD_KAFKA_RESP_ERR_NO_ERROR) return offsets;
  return client_->Failure("does not answer for the topic " + name_, error);
}

}  // namespace steptrace
