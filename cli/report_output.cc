#include "cli/report_output.h"

#include <cmath>

#include "cli/step_output.h"
#include "cli/terminal.h"
#include "cli/units.h"

namespace steptrace {
namespace {

Record HolderRecord(const pb::Holder& holder) {
  Record record;
  record.Add("name", holder.name())
      .Add("bytes", holder.bytes())
      .Add("count", holder.count(), holder.count() > 0);
  return record;
}

}  // namespace

void ReportStyle::PrintFooter(int rows, bool simulated) const {
  if (Shown(rows) < rows) {
    Print(Styled(Style::kDim,
                 fmt::format("These are the top {} of {}. --limit 0 shows all.", limit, rows)) +
          '\n');
  }
  if (simulated) PrintSimulatedNotice();
}

Record OpRecord(const pb::OpRow& op) {
  Record record;
  record.Add("name", op.name())
      .Add("calls", op.calls())
      .Add("total_ns", op.total_ns())
      .Add("self_ns", op.self_ns())
      .Add("device_ns", op.device_ns(), op.device_ns() > 0)
      .Add("self_device_ns", op.self_device_ns(), op.device_ns() > 0)
      .Add("where", IsWork(op.role()) ? "device" : "host")
      .Add("category", op.category(), !op.category().empty());
  return record;
}

Record DeviceMemoryRecord(const pb::DeviceMemory& device) {
  Record record;
  record.Add("device", device.device())
      .Add("peak_allocated_bytes", device.peak_allocated_bytes(), device.has_peak_allocated_bytes())
      .Add("peak_reserved_bytes", device.peak_reserved_bytes(), device.has_peak_reserved_bytes())
      .Add("planned_bytes", device.planned_bytes(), device.has_planned_bytes())
      .Add("capacity_bytes", device.capacity_bytes(), device.has_capacity_bytes())
      .Add("rank", device.rank(), device.has_rank())
      .Add("step", device.step(), device.has_step());
  if (device.has_peak_used_bytes())
    record.AddJson("peak_used_bytes", std::to_string(device.peak_used_bytes()));
  if (device.has_growth_bytes_per_step())
    record.AddJson("growth_bytes_per_step",
                   std::to_string(std::llround(device.growth_bytes_per_step())));
  if (device.has_steps_until_full())
    record.AddJson("steps_until_full", std::to_string(device.steps_until_full()));
  if (device.has_alive()) {
    const pb::Peak& alive = device.alive();
    record.Add("alive", RecordsOf(alive.holders(), HolderRecord));
    record.AddJson("alive_other_bytes", std::to_string(alive.other_bytes()));
  }
  if (!device.nets().empty()) {
    record.Add("nets", RecordsOf(device.nets(), [](const pb::DeviceMemory::Net& net) {
                 return Record().Add("name", net.name()).Add("planned_bytes", net.planned_bytes());
               }));
  }
  if (!device.layers().empty()) record.Add("layers", RecordsOf(device.layers(), HolderRecord));
  return record;
}

Record IncidentRecord(const pb::IncidentRow& row) {
  Record record;
  record.Add("kind", row.incident().kind())
      .Add("message", row.incident().message())
      .Add("count", row.count())
      .Add("attempt", row.attempt())
      .Add("rank", row.rank(), row.has_rank())
      .Add("device", row.device(), !row.device().empty())
      .Add("step", row.step(), row.has_step())
      .Add("time", Rfc3339(row.time_ns()), row.has_time_ns())
      .Add("path", row.path())
      .Add("line", row.line(), row.line() > 0);
  return record;
}

std::string DescribeMemory(const pb::DeviceMemory& device) {
  std::string text;
  int64_t most = 0;
  const auto add = [&](bool known, int64_t bytes, std::string_view kind) {
    if (known) text += fmt::format("{}{} {}", text.empty() ? "" : ", ", HumanBytes(bytes), kind);
    most = std::max(most, bytes);
  };
  add(device.has_peak_allocated_bytes(), device.peak_allocated_bytes(), "allocated");
  add(device.has_peak_reserved_bytes(), device.peak_reserved_bytes(), "reserved");
  add(device.has_peak_used_bytes(), device.peak_used_bytes(), "used");
  add(device.has_planned_bytes(), device.planned_bytes(), "planned");
  if (device.capacity_bytes() > 0) {
    text += fmt::format(", of {} ({})", HumanBytes(device.capacity_bytes()),
                        Percent(Share(most, device.capacity_bytes())));
  }
  return text;
}

void AddReadings(std::string_view key,
                 const google::protobuf::RepeatedPtrField<pb::Reading>& readings, double factor,
                 Record& record) {
  std::string json;
  for (const pb::Reading& reading : readings) {
    json += fmt::format("{}{}: {}", json.empty() ? "{" : ", ", JsonString(reading.name()),
                        JsonNumber(reading.value() * factor));
  }
  if (!json.empty()) record.AddJson(key, json + '}');
}

Record HeartbeatRecord(const pb::RankHeartbeat& rank) {
  const pb::Collective& collective = rank.last_collective();
  return Record()
      .Add("job", rank.job())
      .Add("rank", rank.rank())
      .Add("idle_ns", rank.idle_ns())
      .Add("stack", rank.stack(), !rank.stack().empty())
      .Add("step", rank.open_step(), rank.has_open_step())
      .Add("step_age_ns", rank.open_step_age_ns(), rank.has_open_step())
      .Add("phase", rank.phase(), !rank.phase().empty())
      .Add("collective", collective.kind(), rank.has_last_collective())
      .Add("group", collective.group(), !collective.group().empty())
      .Add("sequence", collective.sequence(), collective.has_sequence());
}

}  // namespace steptrace
