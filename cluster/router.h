// Takes each question to the collectors that have its jobs.
#pragma once

#include "cluster/log_watch.h"
#include "cluster/routing.h"

namespace steptrace {

// What it is given must outlive it.
class Router : public Shards {
 public:
  Router(const Store& store, const Holdings& holdings, const LogWatch& watch, const Peers& peers)
      : Shards(store), holdings_(holdings), watch_(watch), peers_(peers) {}

  absl::Status AskOwner(Inquiry& inquiry, Jobs jobs, Ask ask) const override;
  absl::Status AskAll(Inquiry& inquiry, Ask ask) const override;
  absl::Status ReadHere(Inquiry& inquiry, const std::string& job,
                        Snapshot::Visitor<const Snapshot&> read) const override;
  std::vector<pb::Member> Members() const override;

 private:
  // How much a view of this store shows beyond the partitions of its leg.
  struct Reach {
    // With these, it shows all jobs, and these are up to date.
    std::optional<Jobs> jobs;
    // A job that is merely not listed, because its shard is silent, is worth a caveat.
    bool lists = false;
  };

  absl::Status Route(Inquiry& inquiry, const PartitionSet& wanted, const Reach& reach,
                     Ask ask) const;
  absl::Status AskHere(const Inquiry& inquiry, const Leg& leg, const Reach& reach, Ask ask,
                       Caveats& caveats) const;
  // Those that are better read here than elsewhere.
  PartitionSet BestHere() const;

  const Holdings& holdings_;
  const LogWatch& watch_;
  const Peers& peers_;
};

}  // namespace steptrace
