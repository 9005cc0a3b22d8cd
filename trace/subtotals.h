// Adds up the totals of consecutive runs of steps. See Subtotal in records.proto.
#pragma once

#include <array>
#include <map>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "trace/name_totals.h"

namespace steptrace {

class Subtotaler {
 public:
  // Takes the capture's next run, and gives it a subtotal if one is due.
  void Add(pb::StepRun& run, const pb::StepDetails& details);
  // Starts afresh. The run that was added last gets a subtotal, if that would save readers much.
  void Close(pb::StepRun& last);

  // The parts of those two, for checking a subtotal. The run must have steps.
  void Gather(const pb::StepRun& run, const pb::StepDetails& details);
  pb::StepDetails Details() const;

 private:
  // Of work, of host spans and of work with no launch, by name.
  using Lists = std::array<std::vector<NameTotal>, 3>;

  void Gather(const pb::StepDetails::OfStep& step, std::span<const uint32_t> names, Lists& lists);

  // Without its details.
  pb::Subtotal subtotal_;
  pb::StepDetails names_;
  absl::flat_hash_map<std::pair<uint64_t, uint32_t>, uint32_t> places_;
  Lists of_steps_;
  Lists outside_steps_;
  std::map<uint32_t, pb::Launch> launches_;
  size_t runs_ = 0;
  size_t steps_ = 0;
  size_t entries_ = 0;
};

}  // namespace steptrace
