// The jobs that someone may see or write.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

namespace steptrace {

struct JobScope {
  // Their names start with one of these. With none, it is all jobs.
  std::vector<std::string> prefixes;

  bool all() const { return prefixes.empty(); }
  bool Covers(std::string_view job) const {
    return all() || std::ranges::any_of(prefixes, [job](const std::string& start) {
             return job.starts_with(start);
           });
  }
};

}  // namespace steptrace
