// The way to a store: through a collector, or with --data through the same code in this process.
#pragma once

#include <memory>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "agent/uplink.h"
#include "cli/channel.h"
#include "cli/rpc_server.h"

namespace steptrace {

class Collector;
class Shards;
class Store;

inline constexpr const char* kDefaultCollector = "127.0.0.1:7710";

struct Target {
  // One address, or those of a cluster with commas between them.
  std::string collector = kDefaultCollector;
  // If set, it is used and `collector` is not.
  std::string data;
  // The store is thrown away afterwards, so it needs only a small reserve of free disk.
  bool temporary = false;
  Credentials credentials;

  // The flags that take another command to the same place, after a space. Empty for the default.
  std::string Flag() const;
};

class Connection {
 public:
  enum Purpose { kQuery, kIngest };

  // A store that is opened directly is also served at `shared`, if that is given.
  static absl::StatusOr<std::unique_ptr<Connection>> Open(const Target& target, Purpose purpose,
                                                          const Address* shared = nullptr);
  ~Connection();

  const Channels& channels() const { return channels_; }

  // Makes the call on each channel in turn, while the collector there cannot answer and `begun` is
  // false. Explains the failure.
  absl::Status Try(absl::FunctionRef<absl::Status(const std::shared_ptr<grpc::Channel>&)> call,
                   const bool& begun = false) const;

  // One that gives up rather than wait for ever. It must not outlive the connection.
  std::unique_ptr<Uplink> MakeUplink() const;

  // Adds the address, and what to try, to the failure of a call.
  absl::Status Explain(const absl::Status& status) const;

 private:
  explicit Connection(Target target);

  const Target target_;
  const Gate gate_;
  std::unique_ptr<Store> store_;
  std::unique_ptr<Shards> shards_;
  std::unique_ptr<Collector> collector_;
  std::shared_ptr<grpc::Service> queries_;
  std::unique_ptr<RpcServer> server_;
  Channels channels_;
};

}  // namespace steptrace
