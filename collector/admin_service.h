// The Admin service.
#pragma once

#include <memory>

#include "access/gate.h"
#include "collector/intake.h"

namespace grpc {
class Service;
}

namespace steptrace {

// Both must outlive it.
std::shared_ptr<grpc::Service> MakeAdminService(Intake& intake, const Gate& gate);

}  // namespace steptrace
