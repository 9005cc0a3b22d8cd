#include "cli/cluster_flags.h"

#include "absl/strings/str_join.h"
#include "cli/shared_flags.h"
#include "cli/units.h"
#include "trace/status.h"
#include "trace/text.h"

namespace steptrace {
namespace {

absl::Status TakeShard(const std::string& text, ClusterOptions& options) {
  const size_t slash = text.find('/');
  const int64_t shard = ParseInteger(text.substr(0, slash)).value_or(-1);
  const int64_t shards =
      slash == std::string::npos ? 0 : ParseInteger(text.substr(slash + 1)).value_or(0);
  if (shard < 0 || shard >= shards || shards > kMostPartitions)
    return Error(Code::kInvalidArgument, "\"{}\" is not I/N with I from 0 to N-1, such as 0/2",
                 text);
  options.shard = static_cast<uint32_t>(shard);
  options.shards = static_cast<uint32_t>(shards);
  return absl::OkStatus();
}

absl::StatusOr<uint32_t> ParsePartitions(const std::string& text) {
  ASSIGN_OR_RETURN(const uint32_t count, ParsePositive(text));
  if (count <= kMostPartitions) return count;
  return Error(Code::kInvalidArgument, "{} passes the limit of {}", count, kMostPartitions);
}

}  // namespace

void ClusterFlags::AddTo(Flags& flags) {
  flags.push_back({"--kafka", "BROKERS", "Be one of a cluster, on these brokers: HOST:PORT,...",
                   Onto(brokers_), Flag::kRepeated});
  const Flags dependent = {
      {"--shard", "I/N", "Keep the jobs of shard I of N, counted from 0. Replicas have the same I.",
       [this](const std::string& text) { return TakeShard(text, options_); }},
      {"--peers", "ADDRESSES", "All collectors of the cluster: HOST:PORT,...",
       [this](const std::string& text) { return TakeAddresses(text, options_.peers); },
       Flag::kRepeated},
      {"--kafka-topic", "NAME", "The cluster's topic, steptrace by default.",
       Into(options_.kafka.topic)},
      {"--kafka-config", "FILE",
       "librdkafka's properties, as lines of NAME=VALUE: for TLS and SASL.", Into(properties_)},
      {"--partitions", "N",
       fmt::format("For a new cluster: the most shards that it can ever have, {} by default.",
                   kDefaultPartitions),
       Into(options_.partitions, ParsePartitions)},
      {"--kafka-replicas", "N", "For a new topic: how many brokers keep each record, 3 by default.",
       Into(options_.kafka_replicas, ParsePositive)},
      {"--peer-token-file", "FILE", "Holds a token that has the role peer at the other collectors.",
       Into(credentials_.token_file)},
      {"--peer-ca", "FILE",
       "The authorities of their certificates. By default --client-ca, or the system's.",
       Into(credentials_.files.authorities)},
      {"--peer-cert", "FILE",
       "The client certificate to show them. With --client-ca, --tls-cert by default.",
       Into(credentials_.files.certificate)},
      {"--peer-key", "FILE", "Its key.", Into(credentials_.files.key)},
      Switch("--accept-log-gap", "Go on without what Kafka no longer has. It is for one start.",
             options_.accept_gap)};
  for (Flag flag : dependent) {
    flag.take = [this, name = flag.name, take = flag.take](const std::string& text) {
      if (dependent_.empty()) dependent_ = name;
      return take(text);
    };
    flags.push_back(std::move(flag));
  }
}

absl::StatusOr<std::optional<ClusterOptions>> ClusterFlags::Options(const TlsFiles& own,
                                                                    bool has_access_file) const {
  if (brokers_.empty()) {
    if (dependent_.empty()) return std::nullopt;
    return Error(Code::kInvalidArgument, "{} is for a cluster, and needs --kafka", dependent_);
  }
  ClusterOptions options = options_;
  options.kafka.brokers = absl::StrJoin(brokers_, ",");
  if (options.shards > 1 && options.peers.empty())
    return absl::InvalidArgumentError("with several shards, --peers must list their collectors");
  if (!properties_.empty()) {
    ASSIGN_OR_RETURN(options.kafka.properties, ReadKafkaProperties(properties_));
  }
  Credentials credentials = credentials_;
  TlsFiles& files = credentials.files;
  if (files.certificate.empty() != files.key.empty())
    return absl::InvalidArgumentError("--peer-cert and --peer-key go together");
  credentials.tls = !own.certificate.empty();
  if (files.authorities.empty()) files.authorities = own.authorities;
  if (files.certificate.empty() && !own.authorities.empty())
    files = {own.certificate, own.key, files.authorities};
  if (has_access_file && !options.peers.empty() && credentials.token_file.empty() &&
      files.certificate.empty()) {
    return absl::InvalidArgumentError(
        "with --access, collectors need --peer-token-file or --peer-cert to reach each other");
  }
  RETURN_IF_ERROR(credentials.Check());
  options.dial = [credentials](const std::string& address) {
    return OpenChannel(address, credentials);
  };
  return options;
}

}  // namespace steptrace
