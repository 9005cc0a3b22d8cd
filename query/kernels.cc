#include <algorithm>

#include "query/answers.h"
#include "query/totals.h"
#include "trace/status.h"
#include "trace/text.h"

namespace steptrace {

absl::StatusOr<pb::KernelsResponse> AnswerKernels(const Snapshot& store,
                                                  const pb::KernelsRequest& request) {
  ASSIGN_OR_RETURN(const JobView view, JobView::Open(store, request.job(), request.filter()));
  pb::KernelsResponse response;
  response.set_simulated(view.IsSimulated());
  absl::flat_hash_map<std::string, pb::KernelRow*> rows;
  RETURN_IF_ERROR(
      ForEachName(view, TotalsOf::kWork,
                  [&](const pb::Shape& shape, const NameTotal& total, const pb::Launch* launch) {
                    const bool wanted = request.copies() || IsKernel(shape.role());
                    if (!wanted || !view.PassesDevice(DeviceOf(shape))) return;
                    pb::KernelRow*& row = rows[shape.name()];
                    if (row == nullptr) {
                      row = response.add_kernels();
                      row->set_name(Demangled(shape.name()));
                      if (row->name() != shape.name()) row->set_mangled_name(shape.name());
                      row->set_role(shape.role());
                    }
                    row->set_calls(row->calls() + total.calls);
                    row->set_total_ns(row->total_ns() + total.total_ns);
                    if (launch != nullptr && launch->duration_ns() >= row->launch().duration_ns())
                      *row->mutable_launch() = *launch;
                  }));
  SortRows(*response.mutable_kernels(), &pb::KernelRow::total_ns);
  return response;
}

}  // namespace steptrace
