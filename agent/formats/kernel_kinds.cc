#include "agent/formats/kernel_kinds.h"

#include <re2/re2.h>

#include "trace/status.h"

namespace steptrace {

absl::StatusOr<KernelKinds> KernelKinds::Make(std::span<const std::string> comm_patterns) {
  std::string any = "(?i:[nr]ccl|deep_?ep|nvshmem)";
  for (const std::string& pattern : comm_patterns) {
    if (const RE2 parsed(pattern, RE2::Quiet); !parsed.ok()) {
      return Error(Code::kInvalidArgument, "\"{}\" is not a regular expression: {}", pattern,
                   parsed.error());
    }
    any += fmt::format("|(?:{})", pattern);
  }
  KernelKinds kinds;
  kinds.communication_ = std::make_shared<RE2>(any, RE2::Quiet);
  return kinds;
}

void KernelKinds::Classify(pb::Shape& kernel) const {
  if (!RE2::PartialMatch(kernel.name(), *communication_)) return kernel.set_role(pb::ROLE_COMPUTE);
  static const RE2 kind("(AllReduce|AllGather|AllToAll|ReduceScatter|Reduce|Broadcast|SendRecv)");
  kernel.set_role(pb::ROLE_COMMUNICATION);
  RE2::PartialMatch(kernel.name(), kind, kernel.mutable_collective_kind());
}

}  // namespace steptrace
