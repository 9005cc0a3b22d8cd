// The Admin service.
#pragma once

#include <memory>

#include "access/gate.h"
#include "collector/committer.h"

namespace grpc {
class Service;
}

namespace steptrace {

// All three must outlive it.
std::shared_ptr<grpc::Service> MakeAdminService(Store& store, Committer& committer,
                                                const Gate& gate);

}  // namespace steptrace
