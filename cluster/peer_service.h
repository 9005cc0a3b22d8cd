// The Peer service.
#pragma once

#include "access/gate.h"
#include "cluster/holdings.h"
#include "query/shards.h"

namespace grpc {
class Service;
}

namespace steptrace {

// How long a collector waits to hear what became of an entry.
inline constexpr auto kVerdictPatience = std::chrono::seconds(5);

// All three must outlive it.
std::shared_ptr<grpc::Service> MakePeerService(const Holdings& holdings, const Shards& shards,
                                               const Gate& gate);

}  // namespace steptrace
