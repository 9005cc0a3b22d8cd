// Tells communication kernels from compute, by name.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "trace/vocabulary.h"

namespace re2 {
class RE2;
}

namespace steptrace {

class KernelKinds {
 public:
  // `comm_patterns` are RE2 patterns that add to the known libraries.
  static absl::StatusOr<KernelKinds> Make(std::span<const std::string> comm_patterns);

  // Sets a kernel's role, and its kind of collective where its name gives one.
  void Classify(pb::Shape& kernel) const;

 private:
  std::shared_ptr<const re2::RE2> communication_;
};

}  // namespace steptrace
