// Where the answers are: in one store, or spread over a cluster.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "query/caveats.h"
#include "steptrace/v1/cluster.pb.h"
#include "storage/store.h"

namespace grpc {
class Channel;
}

namespace steptrace {

// One caller's question, while it is being answered.
struct Inquiry {
  Reader reader;
  // Null for a web page.
  grpc::ServerContext* call = nullptr;
  // Set if another collector is asking, which is always answered from here.
  std::optional<pb::Relay> relay;
  Caveats caveats;
  // Some of the answer has gone to the caller, so nobody else can be asked for it.
  bool begun = false;
};

// One place to ask: a view of this collector's store, or a call to another collector.
struct Source {
  const Snapshot* here = nullptr;
  std::shared_ptr<grpc::Channel> channel;
  grpc::ClientContext* call = nullptr;
};

// Thread-safe. As it is, it stands for one store that has everything.
class Shards {
 public:
  using Ask = Snapshot::Visitor<const Source&>;
  // There is at least one.
  using Jobs = std::span<const std::string>;

  // The store must outlive it.
  explicit Shards(const Store& store) : store_(store) {}
  virtual ~Shards() = default;

  // Asks a holder of the first job, and another if that one fails. It can read all the jobs.
  virtual absl::Status AskOwner(Inquiry& inquiry, Jobs /*jobs*/, Ask ask) const {
    return AskAll(inquiry, ask);
  }

  // Asks several at once, so that each job is seen by one for which `ask` succeeds. Those that
  // cannot be seen are in the caveats.
  virtual absl::Status AskAll(Inquiry& inquiry, Ask ask) const;

  // Gives a view in which any job can be read, if slowly, and this one is up to date.
  virtual absl::Status ReadHere(Inquiry& inquiry, const std::string& /*job*/,
                                Snapshot::Visitor<const Snapshot&> read) const {
    return read(store_.Read(&inquiry.reader));
  }

  // This collector first. Empty if there is no cluster.
  virtual std::vector<pb::Member> Members() const { return {}; }

  const Store& store() const { return store_; }

 private:
  const Store& store_;
};

// Warns if the store is only a part of a cluster, and ends that with `advice`.
absl::Status WarnOfPart(const Snapshot& store, std::string_view advice, Caveats& caveats);

}  // namespace steptrace
