// The Query service.
#pragma once

#include <memory>

#include "access/gate.h"
#include "storage/store.h"

namespace grpc {
class Service;
}

namespace steptrace {

// The store and the gate must outlive it.
std::shared_ptr<grpc::Service> MakeQueryService(const Store& store, const Gate& gate);

}  // namespace steptrace
