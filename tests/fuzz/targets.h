// What is fuzzed: each parser and decoder of our own. A target aborts on a finding.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace steptrace {

struct FuzzTarget {
  std::string_view name;
  void (*run)(std::string_view input);
  // Sound inputs to start from.
  std::vector<std::string> (*seeds)();
};

std::span<const FuzzTarget> FuzzTargets();

}  // namespace steptrace
