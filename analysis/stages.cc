#include "analysis/stages.h"

#include <algorithm>
#include <map>
#include <numeric>

namespace steptrace {

bool IsPipelined(const pb::CaptureState& capture) {
  return std::any_of(capture.groups().begin(), capture.groups().end(),
                     [](const pb::Group& group) { return group.point_to_point(); });
}

std::vector<uint32_t> FindStages(std::span<const pb::CaptureState* const> captures) {
  std::vector<uint32_t> stages(captures.size());
  if (std::ranges::none_of(captures,
                           [](const pb::CaptureState* capture) { return IsPipelined(*capture); }))
    return stages;
  std::vector<uint32_t> leaders(captures.size());
  std::ranges::iota(leaders, 0);
  const auto leader_of = [&](uint32_t at) {
    while (leaders[at] != at) at = leaders[at] = leaders[leaders[at]];
    return at;
  };
  std::map<std::string_view, uint32_t> first_members;
  for (uint32_t at = 0; at < captures.size(); ++at) {
    double all = 0;
    for (const pb::Group& group : captures[at]->groups())
      all += group.point_to_point() ? 0 : group.bytes();
    for (const pb::Group& group : captures[at]->groups()) {
      if (group.point_to_point() || group.bytes() < 0.05 * all) continue;
      leaders[leader_of(at)] = leader_of(first_members.try_emplace(group.name(), at).first->second);
    }
  }
  std::map<uint32_t, uint32_t> numbers;
  for (uint32_t at = 0; at < captures.size(); ++at)
    stages[at] = numbers.try_emplace(leader_of(at), numbers.size()).first->second;
  return stages;
}

}  // namespace steptrace
