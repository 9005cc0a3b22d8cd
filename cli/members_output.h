// The collectors of a cluster, for `status`.
#pragma once

#include "cli/record.h"
#include "steptrace/v1/cluster.pb.h"
#include "trace/vocabulary.h"

namespace steptrace {

Record MemberRecord(const pb::Member& member);

// A table, and then what is wrong with any.
void PrintMembers(const google::protobuf::RepeatedPtrField<pb::Member>& members);

}  // namespace steptrace
