#include <set>

#include "query/answers.h"
#include "query/devices.h"
#include "query/totals.h"
#include "trace/status.h"
#include "trace/text.h"

namespace steptrace {

absl::StatusOr<pb::PlacementResponse> AnswerPlacement(const JobView& view) {
  std::map<int32_t, std::set<std::string>> ops;
  std::map<int32_t, std::set<std::string>> launches;
  RETURN_IF_ERROR(ForEachName(
      view, TotalsOf::kOps, [&](const pb::Shape& shape, const NameTotal& total, const pb::Launch*) {
        if (IsRuntimeCall(shape.role()) && total.device_ns == 0) return;
        const int32_t device = total.device_ns > 0 ? total.gpu : DeviceOf(shape);
        if (!view.PassesDevice(device)) return;
        (IsRuntimeCall(shape.role()) ? launches : ops)[device].insert(
            shape.node().empty() ? Demangled(shape.name()) : shape.node());
      }));
  // A runtime call is no op. It is listed only where nothing else shows that a device had work.
  ops.merge(launches);
  RETURN_IF_ERROR(view.ForEachFinding([&](const Roster::Entry&, const pb::Finding& finding) {
    if (finding.has_placed_op()) ops[DeviceOf(finding)].insert(finding.placed_op());
  }));
  pb::PlacementResponse response;
  response.set_simulated(view.IsSimulated());
  // Where nothing at all is known to be placed, a device with no ops is unknown and not idle.
  if (ops.empty()) return response;
  ASSIGN_OR_RETURN(KnownDevices known, FindDevices(view));
  for (const auto& device : known.devices) {
    if (device.first != kSomeGpu && !ops.contains(kSomeGpu)) ops.try_emplace(device.first);
  }
  for (const auto& [device, names] : ops) {
    pb::DevicePlacement& row = *response.add_devices();
    row.set_device(DeviceName(device));
    row.set_model(known.devices[device].model);
    row.mutable_ops()->Add(names.begin(), names.end());
  }
  return response;
}

}  // namespace steptrace
