// The Query service.
#pragma once

#include <memory>

#include "storage/store.h"

namespace grpc {
class Service;
}

namespace steptrace {

// The store must outlive it.
std::shared_ptr<grpc::Service> MakeQueryService(const Store& store);

}  // namespace steptrace
