// What `why` and `diff` print of a comparison.
#pragma once

#include "cli/report_command.h"
#include "steptrace/v1/diagnosis.pb.h"

namespace steptrace {

Record ComparisonRecord(const pb::Comparison& comparison);
// The evidence that goes under its summary.
void PrintComparison(const pb::Comparison& comparison, const ReportStyle& style);

}  // namespace steptrace
