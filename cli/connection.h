// The way to a store: through a collector, or with --data through the same code in this process.
#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "agent/uplink.h"
#include "cli/channel.h"
#include "cli/rpc_server.h"

namespace steptrace {

class Collector;
class Store;

inline constexpr const char* kDefaultCollector = "127.0.0.1:7710";

struct Target {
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

  const std::shared_ptr<grpc::Channel>& channel() const { return channel_; }

  // One that gives up rather than wait for ever. It must not outlive the connection.
  std::unique_ptr<Uplink> MakeUplink() const;

  // Adds the address, and what to try, to the failure of a call.
  absl::Status Explain(const absl::Status& status) const;

 private:
  explicit Connection(Target target);

  const Target target_;
  const Gate gate_;
  std::unique_ptr<Store> store_;
  std::unique_ptr<Collector> collector_;
  std::shared_ptr<grpc::Service> queries_;
  std::unique_ptr<RpcServer> server_;
  std::shared_ptr<grpc::Channel> channel_;
};

}  // namespace steptrace
