#include "analysis/step_statistics.h"
#include "query/answers.h"
#include "query/totals.h"
#include "trace/status.h"
#include "trace/text.h"

namespace steptrace {
namespace {

absl::StatusOr<pb::OpsResponse> AddUpOps(const JobView& view, bool only_stages) {
  pb::OpsResponse response;
  response.set_simulated(view.IsSimulated());
  absl::flat_hash_map<std::tuple<std::string, std::string, bool>, pb::OpRow*> rows;
  RETURN_IF_ERROR(ForEachName(
      view, TotalsOf::kOps, [&](const pb::Shape& shape, const NameTotal& total, const pb::Launch*) {
        if (only_stages && shape.role() != pb::ROLE_INPUT_STAGE) return;
        const bool work = IsWork(shape.role());
        const bool passes = view.PassesDevice(DeviceOf(shape)) ||
                            (total.device_ns > 0 && view.PassesDevice(total.gpu));
        if (!passes) return;
        const std::string& name = shape.op().empty() ? shape.name() : shape.op();
        pb::OpRow*& row = rows[{name, shape.category(), work}];
        if (row == nullptr) {
          row = response.add_ops();
          row->set_name(Demangled(name));
          row->set_category(shape.category());
          row->set_role(shape.role());
        }
        row->set_calls(row->calls() + total.calls);
        row->set_total_ns(row->total_ns() + total.total_ns);
        row->set_self_ns(row->self_ns() + total.total_ns - total.nested_ns);
        const uint64_t device_ns = work ? total.total_ns : total.device_ns;
        row->set_device_ns(row->device_ns() + device_ns);
        // A runtime call's work is the own work of the op around it.
        if (!IsRuntimeCall(shape.role()))
          row->set_self_device_ns(row->self_device_ns() + device_ns - total.nested_device_ns);
      }));
  SortRows(*response.mutable_ops(), &pb::OpRow::total_ns);
  return response;
}

}  // namespace

absl::StatusOr<pb::OpsResponse> AnswerOps(const JobView& view) { return AddUpOps(view, false); }

absl::StatusOr<pb::InputResponse> AnswerInput(const JobView& view) {
  StepStatistics statistics;
  RETURN_IF_ERROR(view.ForEachStep([&](const Roster::Entry& capture, const pb::Step& step) {
    statistics.Add(capture.attempt, capture.rank, step);
  }));
  pb::InputResponse response = statistics.Input();
  ASSIGN_OR_RETURN(pb::OpsResponse ops, AddUpOps(view, true));
  response.set_simulated(ops.simulated());
  response.mutable_stages()->Swap(ops.mutable_ops());
  SortRows(*response.mutable_stages(), &pb::OpRow::self_ns);
  return response;
}

}  // namespace steptrace
