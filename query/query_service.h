// The Query service.
#pragma once

#include <memory>

#include "access/gate.h"
#include "query/shards.h"

namespace grpc {
class Service;
}

namespace steptrace {

// Both must outlive it.
std::shared_ptr<grpc::Service> MakeQueryService(const Shards& shards, const Gate& gate);

}  // namespace steptrace
