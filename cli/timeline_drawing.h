// Draws the streams of some rows as lines of text.
#pragma once

#include <span>
#include <string>

#include "steptrace/v1/query.pb.h"
#include "trace/vocabulary.h"

namespace steptrace {

// All rows share one scale, and each starts at its own window's start. Empty if no row has a span.
std::string DrawTimelines(std::span<const pb::StepRow> rows, size_t width);

}  // namespace steptrace
