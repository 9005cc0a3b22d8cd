// Makes a store one of a cluster's, and sees to the topic.
#pragma once

#include "cluster/kafka/topic.h"
#include "cluster/options.h"
#include "storage/store.h"

namespace steptrace {

// A store that has joined before needs no answer from
// Kafka. One with jobs of its own brings them along: it then holds all partitions, from the log's
// start. After a failure the store is as it was. Nothing else may be committing.
absl::StatusOr<pb::Membership> Join(Store& store, const Topic& topic,
                                    const ClusterOptions& options);

}  // namespace steptrace
