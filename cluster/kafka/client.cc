#include "cluster/kafka/client.h"

#include <librdkafka/rdkafka.h>
#include <spdlog/spdlog.h>

#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "access/secrets.h"
#include "trace/status.h"
#include "trace/text.h"

namespace steptrace {
namespace {

using Conf = std::unique_ptr<rd_kafka_conf_t, decltype(&rd_kafka_conf_destroy)>;
using Complaint = std::array<char, 512>;

// The operator may change these.
KafkaProperties Tuning() {
  return {{"client.id", "steptrace"},
          {"socket.nagle.disable", "true"},
          {"socket.keepalive.enable", "true"},
          {"reconnect.backoff.max.ms", "2000"},
          {"log.connection.close", "false"},
          // A leader that hangs gives no error, so only this finds its successor.
          {"topic.metadata.refresh.interval.ms", "5000"},
          // Requests have been grouped already.
          {"linger.ms", "0"},
          // Longer than Kafka takes to replace a dead leader, and then an agent tries elsewhere.
          {"message.timeout.ms", "20000"},
          {"socket.timeout.ms", "20000"},
          {"queued.max.messages.kbytes", "131072"},
          {"fetch.error.backoff.ms", "100"}};
}

KafkaProperties Promises() {
  return {{"acks", "all"},
          {"enable.idempotence", "true"},
          {"enable.auto.commit", "false"},
          {"enable.auto.offset.store", "false"},
          {"auto.offset.reset", "error"},
          {"enable.partition.eof", "false"},
          {"delivery.report.only.error", "false"},
          {"allow.auto.create.topics", "false"},
          {"check.crcs", "true"},
          {"message.max.bytes", std::to_string(kLargestRecordBytes)}};
}

// With the other names of some of those.
bool IsOursToSet(const std::string& name) {
  const std::string plain = name.substr(name.starts_with("topic.") ? 6 : 0);
  return Promises().contains(plain) || plain == "request.required.acks" ||
         plain == "auto.commit.enable" || plain == "transactional.id" || plain == "group.id" ||
         plain == "bootstrap.servers" || plain == "metadata.broker.list";
}

absl::Status Set(rd_kafka_conf_t* conf, const std::string& name, const std::string& value) {
  Complaint why{};
  const auto result = rd_kafka_conf_set(conf, name.c_str(), value.c_str(), why.data(), why.size());
  if (result == RD_KAFKA_CONF_OK) return absl::OkStatus();
  if (result == RD_KAFKA_CONF_UNKNOWN) {
    return absl::FailedPreconditionError(
        "librdkafka has no such property. Its names differ from those of Java's client");
  }
  return absl::FailedPreconditionError(
      value.size() < 4 ? why.data() : absl::StrReplaceAll(why.data(), {{value, "..."}}));
}

}  // namespace

absl::StatusOr<KafkaProperties> ReadKafkaProperties(const std::filesystem::path& path) {
  ASSIGN_OR_RETURN(const std::string text, ReadSecrets(path));
  const Conf trial(rd_kafka_conf_new(), rd_kafka_conf_destroy);
  KafkaProperties properties;
  int number = 0;
  const std::vector<std::string> lines = absl::StrSplit(WithUnixLineEnds(text), '\n');
  for (std::string line : lines) {
    const std::string where = fmt::format("{}, line {}", path.string(), ++number);
    absl::StripAsciiWhitespace(&line);
    if (line.empty() || line.starts_with('#')) continue;
    const size_t sign = line.find('=');
    if (sign == std::string::npos || line.contains('\0'))
      return Error(Code::kFailedPrecondition, "{}: a line is NAME=VALUE", where);
    std::string name = line.substr(0, sign);
    std::string value = line.substr(sign + 1);
    absl::StripAsciiWhitespace(&name);
    absl::StripAsciiWhitespace(&value);
    if (IsOursToSet(name))
      return Error(Code::kFailedPrecondition, "{}: steptrace sets {} itself", where, name);
    RETURN_IF_ERROR(Within(where, Set(trial.get(), name, value)));
    properties[name] = value;
  }
  return properties;
}

absl::StatusOr<std::unique_ptr<KafkaClient>> KafkaClient::Open(const KafkaSettings& settings,
                                                               Kind kind,
                                                               void (*prepare)(rd_kafka_conf_t*)) {
  std::unique_ptr<KafkaClient> client(new KafkaClient(kind));
  Conf conf(rd_kafka_conf_new(), rd_kafka_conf_destroy);
  KafkaProperties ours = Promises();
  ours["bootstrap.servers"] = settings.brokers;
  if (kind != kProducer) ours.erase("enable.idempotence");
  for (const KafkaProperties& properties : {Tuning(), settings.properties, ours}) {
    for (const auto& [name, value] : properties)
      RETURN_IF_ERROR(Within(name, Set(conf.get(), name, value)));
  }
  rd_kafka_conf_set_opaque(conf.get(), client.get());
  rd_kafka_conf_set_log_cb(conf.get(), Log);
  if (prepare != nullptr) prepare(conf.get());
  Complaint why{};
  client->handle_ = rd_kafka_new(kind == kConsumer ? RD_KAFKA_CONSUMER : RD_KAFKA_PRODUCER,
                                 conf.get(), why.data(), why.size());
  if (client->handle_ == nullptr)
    return Error(Code::kFailedPrecondition, "Kafka's client cannot start: {}", why.data());
  std::ignore = conf.release();
  client->topic_ = rd_kafka_topic_new(client->handle_, settings.topic.c_str(), nullptr);
  if (client->topic_ == nullptr)
    return client->Failure("cannot have such a topic", rd_kafka_last_error());
  return client;
}

KafkaClient::~KafkaClient() {
  if (topic_ != nullptr) rd_kafka_topic_destroy(topic_);
  if (handle_ != nullptr) rd_kafka_destroy(handle_);
}

// All of a collector's clients meet the same failures, so only one logs them.
void KafkaClient::Log(const rd_kafka_t* handle, int level, const char* facility, const char* text) {
  constexpr int kWarning = 4;
  constexpr int kDebug = 7;
  auto* const client =
      handle != nullptr ? static_cast<KafkaClient*>(rd_kafka_opaque(handle)) : nullptr;
  const std::string_view kind = facility;
  if (level == kDebug) return spdlog::info("Kafka: {}", Printable(text));
  if (client == nullptr || level > kWarning || kind == "CONFWARN" || kind == "ERROR" ||
      kind == "REQTMOUT")
    return;
  // Its guess, for a broker that is silent, is that the broker is ancient.
  const std::string_view whole =
      std::string_view(text).substr(0, std::string_view(text).find(": probably due"));
  // It starts with the name of a thread.
  const std::string line =
      Printable(whole.substr(whole.starts_with("[thrd:") ? whole.find("]: ") + 3 : 0));
  if (kind != "FAIL" || client->kind_ == kInspector) spdlog::warn("Kafka: {}", line);
  if (kind != "FAIL") return;
  const std::lock_guard lock(client->mutex_);
  client->last_failure_ = line;
  client->last_failure_time_ = std::chrono::steady_clock::now();
}

absl::Status KafkaClient::Failure(std::string_view what, int error) const {
  const std::lock_guard lock(mutex_);
  // librdkafka repeats a failure twice a minute.
  const bool recent =
      !last_failure_.empty() &&
      std::chrono::steady_clock::now() - last_failure_time_ < std::chrono::seconds(35);
  return Error(Code::kUnavailable, "Kafka {}: {}{}", what,
               absl::StrReplaceAll(rd_kafka_err2str(static_cast<rd_kafka_resp_err_t>(error)),
                                   {{"Local: ", ""}, {"Broker: ", ""}}),
               recent ? " (" + last_failure_ + ")" : "");
}

}  // namespace steptrace
