#include "query/shards.h"

#include "trace/status.h"

namespace steptrace {

absl::Status Shards::AskAll(Inquiry& inquiry, Ask ask) const {
  const Snapshot snapshot = store_.Read(&inquiry.reader);
  RETURN_IF_ERROR(WarnOfPart(snapshot, "Ask a --collector for all", inquiry.caveats));
  return ask({&snapshot});
}

absl::Status WarnOfPart(const Snapshot& store, std::string_view advice, Caveats& caveats) {
  ASSIGN_OR_RETURN(const std::optional<pb::Membership> cluster, store.Membership());
  if (!cluster) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::vector<pb::Holding> held, store.Holdings());
  if (held.size() < cluster->partitions()) {
    caveats.warnings.insert(fmt::format("this store has {} of the cluster's {} partitions. {}",
                                        held.size(), cluster->partitions(), advice));
  }
  return absl::OkStatus();
}

}  // namespace steptrace
