// Follows running jobs, folders of traces and growing logs, and gets all of them to a collector.
#pragma once

#include <chrono>
#include <filesystem>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "agent/formats/format.h"
#include "agent/identity.h"
#include "agent/ledger.h"
#include "agent/live/probe_server.h"
#include "agent/logs/log_follower.h"
#include "agent/spool.h"
#include "agent/uplink.h"
#include "agent/watcher.h"
#include "trace/file.h"

namespace steptrace {

struct AgentOptions {
  std::filesystem::path state;
  std::vector<std::filesystem::path> folders;
  // Patterns for the logs to follow, and the rules to read them with.
  std::vector<std::string> tails;
  std::shared_ptr<const LogRules> log_rules;
  // Where probes hand over their rings. If it is optional, failing to get it is only a warning.
  std::filesystem::path socket;
  bool socket_is_optional = false;
  // Other users may use the socket too, each for jobs of their own.
  bool all_users = false;
  // Their jobs' names are then taken as they are, and not put under USER/.
  bool trust_names = false;
  // It ends with the `steptrace run` that started it.
  bool for_one_run = false;
  // Only for messages.
  std::string collector;
  IdentitySources identity;
  ReadOptions read;
  uint64_t spool_cap_bytes = uint64_t{1} << 30;
  std::chrono::nanoseconds poll = std::chrono::milliseconds(500);
  // How long an unfinished file must stay unchanged before it is read as it is.
  std::chrono::nanoseconds settle = std::chrono::seconds(60);
};

// One thread reads files into the spool, one reads rings, and one sends the spool. Destroying the
// agent stops them. That, or being killed, loses nothing: the next agent with that state folder
// carries on.
class Agent {
 public:
  static absl::StatusOr<std::unique_ptr<Agent>> Start(AgentOptions options, Channels channels);
  ~Agent();

  // Null if it has no socket.
  ProbeServer* probes() { return probes_.get(); }
  Spool& spool() { return *spool_; }

 private:
  Agent(AgentOptions options, File claim);

  absl::Status ListenForProbes();
  void ReadFiles(const std::stop_token& stop);
  void ReadFile(const Watcher::Ready& ready, const std::stop_token& stop);
  // False if stopped.
  bool AddToSpool(std::span<const pb::Batch> batches, const std::stop_token& stop);
  void SendSpool(const std::stop_token& stop);
  void OnReceipt(uint64_t number, const std::string& job, uint64_t capture,
                 const pb::Receipt& receipt);
  void SetAside(uint64_t number, const std::string& why, bool read_again);
  void Count(pb::Flaw flaw);
  pb::Heartbeat MakeHeartbeat();

  const AgentOptions options_;
  const File claim_;
  Watcher watcher_;
  LogFollower follower_;
  std::unique_ptr<Ledger> ledger_;
  std::unique_ptr<Spool> spool_;
  std::unique_ptr<ProbeServer> probes_;

  std::mutex mutex_;
  pb::Heartbeat heartbeat_;
  // Reading their files again would only be refused again.
  absl::flat_hash_set<uint64_t> refused_captures_;

  std::unique_ptr<Uplink> uplink_;
  std::jthread reader_;
  std::jthread sender_;
};

}  // namespace steptrace
