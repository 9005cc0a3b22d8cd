// Totals by name over the steps that pass a filter.
#pragma once

#include "absl/functional/function_ref.h"
#include "query/job_view.h"
#include "trace/name_totals.h"

namespace steptrace {

enum class TotalsOf {
  kWork,
  // Host spans, and the work that none of them is known to have launched.
  kOps,
};

// `launch` is of the longest call, or null. Several calls may be for shapes with the same name.
using TotalVisitor = absl::FunctionRef<void(const pb::Shape& shape, const NameTotal& total,
                                            const pb::Launch* launch)>;

absl::Status ForEachName(const JobView& view, TotalsOf which, TotalVisitor visit);

}  // namespace steptrace
