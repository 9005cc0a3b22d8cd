// The one table of named counters for what was repaired, lost or found incomplete.
#pragma once

#include <span>
#include <string_view>

#include "trace/vocabulary.h"

namespace steptrace {

using FlawCounts = google::protobuf::RepeatedPtrField<pb::FlawCount>;

struct FlawInfo {
  pb::Flaw flaw;
  std::string_view name;
  // Whether the steps that it touches have incomplete figures.
  bool loses_data;
  std::string_view description;
};

std::span<const FlawInfo> AllFlaws();

// A flaw from a later release is described as unknown, and as losing data.
const FlawInfo& Describe(pb::Flaw flaw);

void AddFlaw(pb::Flaw flaw, uint64_t count, FlawCounts& counts);
void AddFlaws(const FlawCounts& more, FlawCounts& counts);
uint64_t CountOf(pb::Flaw flaw, const FlawCounts& counts);

// Whether the step's figures are known to be incomplete.
bool IsPartial(const pb::Step& step);

}  // namespace steptrace
