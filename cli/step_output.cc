#include "cli/step_output.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "cli/report_output.h"
#include "cli/table.h"
#include "cli/terminal.h"
#include "cli/units.h"
#include "trace/flaws.h"
#include "trace/text.h"

namespace steptrace {
namespace {

std::string_view SourceName(pb::StepSource source) {
  switch (source) {
    case pb::STEP_SOURCE_MARKER:
      return "marker";
    case pb::STEP_SOURCE_OPTIMIZER:
      return "optimizer";
    case pb::STEP_SOURCE_RUN:
      return "run";
    case pb::STEP_SOURCE_CAPTURE:
      return "capture";
    case pb::STEP_SOURCE_LOG:
      return "log";
    case pb::STEP_SOURCE_WINDOW:
      return "window";
    default:
      return "unknown";
  }
}

bool IsTimed(const pb::Step& step) { return !step.has_logged() || step.logged().timed(); }

std::optional<double> LossOf(const pb::Step& step) {
  for (const pb::Reading& reading : ValuesOf(step)) {
    if (reading.name() == "loss") return reading.value();
  }
  return std::nullopt;
}

Record StepRecord(const std::string& job, const pb::StepRow& row) {
  const pb::Step& step = row.step();
  std::vector<std::string> notes;
  for (const pb::FlawCount& flaw : step.flaws()) {
    const FlawInfo& info = Describe(flaw.flaw());
    notes.push_back(fmt::format("{}: {}{}", info.name, info.description,
                                flaw.count() > 1 ? fmt::format(" ({} times)", flaw.count()) : ""));
  }
  Record record;
  record.Add("job", job)
      .Add("attempt", row.attempt())
      .Add("rank", row.rank())
      .Add("host", row.host(), !row.host().empty())
      .Add("step", step.number())
      .Add("step_source", SourceName(step.source()))
      .Add("start", Rfc3339(step.start_ns()), row.clock() == pb::CLOCK_EPOCH)
      .Add("relative_start_ns", step.start_ns(), row.clock() == pb::CLOCK_RELATIVE)
      .Add("steps_covered", step.logged().covers(), step.logged().has_covers())
      .Add("epoch", step.logged().epoch(), step.logged().has_epoch())
      .Add("duration_ns", step.duration_ns(), IsTimed(step))
      .Add("host_ns", step.host_ns(), !step.has_logged())
      .Add("gap_ns", step.gap_ns(), step.has_gap_ns())
      .Add("period_ns", PeriodNs(step), IsTimed(step))
      .Add("input_wait_ns", step.input_wait_ns(), step.has_input_wait_ns())
      .Add("loss", LossOf(step))
      .Add("partial", IsPartial(step))
      .Add("notes", notes)
      .Add("simulated", true, row.simulated());
  if (row.events_expired()) record.AddJson("events_expired", "true");
  if (step.summary_only()) record.AddJson("summary_only", "true");
  const pb::Phases& phases = step.phases();
  for (const auto& [key, ns] : {std::pair{"forward_ns", phases.forward_ns()},
                                {"backward_ns", phases.backward_ns()},
                                {"optimizer_ns", phases.optimizer_ns()},
                                {"gc_ns", phases.gc_ns()},
                                {"checkpoint_ns", phases.checkpoint_ns()},
                                {"evaluation_ns", phases.evaluation_ns()}}) {
    if (step.has_phases()) record.AddJson(key, std::to_string(ns));
  }
  AddReadings("logged", ValuesOf(step), 1, record);
  AddReadings("counts", step.counts(), 1, record);
  if (PeriodNs(step) > 0)
    AddReadings("per_second", step.counts(), *Share(kSecond, PeriodNs(step)), record);
  return record;
}

// `device` may be null.
Record DeviceRecord(const pb::DeviceFigures* device, int64_t duration_ns) {
  const pb::DeviceFigures& figures =
      device != nullptr ? *device : pb::DeviceFigures::default_instance();
  const pb::WorkFigures& work = figures.work();
  const bool worked = figures.has_work();
  std::vector<Record> streams;
  for (const pb::StreamFigures& stream : work.streams()) {
    streams.emplace_back()
        .Add("stream", stream.stream())
        .Add("utilization", Share(stream.busy_ns(), duration_ns))
        .Add("busy_ns", stream.busy_ns());
  }
  Record record;
  record.Add("device", DeviceName(DeviceOf(figures)), device != nullptr)
      .Add("utilization", Share(BusyNs(work), worked ? duration_ns : 0))
      .Add("busy_ns", BusyNs(work), worked)
      .Add("compute_ns", work.compute_ns(), worked)
      .Add("exposed_comm_ns", work.exposed_comm_ns(), worked)
      .Add("exposed_copy_ns", work.exposed_copy_ns(), worked)
      .Add("idle_ns", duration_ns - BusyNs(work), worked)
      .Add("peak_allocated_bytes", figures.peak_allocated_bytes(),
           figures.has_peak_allocated_bytes())
      .Add("peak_reserved_bytes", figures.peak_reserved_bytes(), figures.has_peak_reserved_bytes());
  if (figures.has_peak_used_bytes())
    record.AddJson("peak_used_bytes", std::to_string(figures.peak_used_bytes()));
  if (figures.has_sm_clock_mhz())
    record.AddJson("sm_clock_mhz", std::to_string(figures.sm_clock_mhz()));
  std::vector<std::string> throttles;
  for (const auto& [bit, name] : kThrottleReasons) {
    if ((figures.throttle_reasons() & bit) != 0) throttles.push_back(JsonString(name));
  }
  if (figures.has_throttle_reasons())
    record.AddJson("throttled_by", fmt::format("[{}]", fmt::join(throttles, ", ")));
  if (worked) record.Add("streams", streams);
  return record;
}

Record TimelineRecord(const pb::Timeline& timeline) {
  std::vector<Record> spans;
  for (const pb::Timeline::Span& span : timeline.spans()) {
    spans.emplace_back()
        .Add("name", timeline.names().at(static_cast<int>(span.name())))
        .Add("kind", KindName(span.role()))
        .Add("offset_ns", span.offset_ns())
        .Add("duration_ns", span.duration_ns())
        .Add("correlation", span.correlation(), span.has_correlation());
  }
  Record record;
  record.Add("device", DeviceName(DeviceOf(timeline)))
      .Add(timeline.has_gpu() ? "stream" : "thread", timeline.stream())
      .Add("spans", spans);
  return record;
}

// A rank's GPUs, or its host if it has none.
std::vector<const pb::DeviceFigures*> DevicesToShow(const pb::Step& step) {
  std::vector<const pb::DeviceFigures*> devices;
  for (const pb::DeviceFigures& device : step.devices()) {
    if (device.has_gpu() || step.devices_size() == 1) devices.push_back(&device);
  }
  return devices;
}

std::vector<std::string> DeviceCells(const pb::DeviceFigures& device, int64_t duration_ns) {
  const int64_t whole = device.has_work() ? duration_ns : 0;
  return {DeviceName(DeviceOf(device)), Percent(Share(BusyNs(device.work()), whole)),
          Percent(Share(device.work().compute_ns(), whole)),
          Percent(Share(device.work().exposed_comm_ns(), whole)),
          device.has_peak_allocated_bytes() ? HumanBytes(device.peak_allocated_bytes())
          : device.has_peak_reserved_bytes()
              ? HumanBytes(device.peak_reserved_bytes()) + " reserved"
          : device.has_peak_used_bytes() ? HumanBytes(device.peak_used_bytes()) + " used"
                                         : ""};
}

std::string NoteCell(const pb::Step& step, std::map<pb::Flaw, size_t>& footnotes) {
  std::string cell = IsPartial(step) ? "partial " : "";
  for (const pb::FlawCount& flaw : step.flaws()) {
    cell +=
        fmt::format("[{}]", footnotes.try_emplace(flaw.flaw(), footnotes.size() + 1).first->second);
  }
  if (step.source() == pb::STEP_SOURCE_CAPTURE)
    cell += cell.empty() ? "no steps found" : " no steps found";
  if (IsWindow(step)) cell += cell.empty() ? "time window" : " time window";
  for (const auto& [name, ns] : {std::pair{"checkpoint", step.phases().checkpoint_ns()},
                                 {"evaluation", step.phases().evaluation_ns()}}) {
    if (ns > 0) cell += fmt::format("{}{} {}", cell.empty() ? "" : " ", name, HumanDuration(ns));
  }
  if (step.logged().covers() > 1)
    cell += fmt::format("mean of {}", Counted(step.logged().covers(), "step"));
  return cell;
}

// Bars are drawn against the longest step, which means nothing while more are to come.
Table MakeTable(std::span<const pb::StepRow> rows, bool with_bars,
                std::map<pb::Flaw, size_t>& footnotes) {
  using Column = Table::Column;
  Table table({{"ATTEMPT"},
               {"STEP"},
               {"RANK"},
               {"HOST", Column::kLongText, 5},
               {"START (UTC)", Column::kText, 6},
               {"TIME"},
               {"", Column::kBar, 2},
               {"LOSS"},
               {"INPUT", Column::kNumber, 3},
               {"DEVICE", Column::kText, 1},
               {"BUSY"},
               {"COMPUTE"},
               {"COMM", Column::kNumber, 4},
               {"PEAK MEMORY"},
               {"NOTES", Column::kText}});
  constexpr size_t kStepCells = 9;
  constexpr size_t kDeviceCells = 5;
  int64_t longest_ns = 1;
  bool restarted = false;
  for (const pb::StepRow& row : rows) {
    longest_ns = std::max(longest_ns, row.step().duration_ns());
    restarted = restarted || row.attempt() > 1;
  }
  for (const pb::StepRow& row : rows) {
    const pb::Step& step = row.step();
    std::vector<std::string> cells = {
        restarted ? std::to_string(row.attempt()) : "",
        std::to_string(step.number()),
        std::to_string(row.rank()),
        row.host(),
        row.clock() == pb::CLOCK_EPOCH ? Rfc3339(step.start_ns()).substr(0, 23).replace(10, 1, " ")
                                       : "",
        IsTimed(step) ? HumanDuration(step.duration_ns()) : "",
        IsTimed(step) && with_bars ? Bar(Share(step.duration_ns(), longest_ns).value_or(0), 10)
                                   : "",
        LossOf(step) ? fmt::format("{:.5g}", *LossOf(step)) : "",
        Percent(Share(step.input_wait_ns(), step.has_input_wait_ns() ? PeriodNs(step) : 0))};
    cells.resize(kStepCells + kDeviceCells);
    cells.push_back(NoteCell(step, footnotes));
    const std::vector<const pb::DeviceFigures*> devices = DevicesToShow(step);
    if (devices.empty()) table.AddRow(cells);
    for (const pb::DeviceFigures* device : devices) {
      std::ranges::move(DeviceCells(*device, step.duration_ns()), cells.begin() + kStepCells);
      table.AddRow(std::exchange(cells, std::vector<std::string>(cells.size())));
    }
  }
  return table;
}

void PrintFootnotes(const std::map<pb::Flaw, size_t>& footnotes, size_t printed) {
  std::vector<std::string> lines(footnotes.size());
  for (const auto& [flaw, number] : footnotes)
    lines[number - 1] = fmt::format("[{}] {}\n", number, Describe(flaw).description);
  for (size_t at = printed; at < lines.size(); ++at) Print(lines[at]);
}

}  // namespace

StepPrinter::StepPrinter(Format format, std::string job, RecordPrinter::Length length)
    : format_(format),
      job_(std::move(job)),
      printer_(format, StepRecord("", {}).Append(DeviceRecord(nullptr, 0)), length) {}

void StepPrinter::Print(const pb::StepRow& row) {
  Record record = StepRecord(job_, row);
  std::vector<Record> devices;
  for (const pb::DeviceFigures& device : row.step().devices()) {
    devices.push_back(DeviceRecord(&device, row.step().duration_ns()));
  }
  if (format_ == Format::kCsv) {
    if (devices.empty()) devices.push_back(DeviceRecord(nullptr, 0));
    for (const Record& device : devices) printer_.Print(Record(record).Append(device));
    return;
  }
  record.Add("devices", devices);
  std::vector<Record> timelines;
  for (const pb::Timeline& timeline : row.timelines())
    timelines.push_back(TimelineRecord(timeline));
  if (!timelines.empty()) record.Add("timelines", timelines);
  std::vector<Record> collectives;
  int64_t offset_ns = 0;
  for (const pb::Collective& collective : row.collectives()) {
    collectives.emplace_back()
        .Add("kind", collective.kind(), !collective.kind().empty())
        .Add("group", collective.group(), !collective.group().empty())
        .Add("sequence", collective.sequence(), collective.has_sequence())
        .Add("bytes", collective.bytes(), collective.has_bytes())
        .Add("offset_ns", offset_ns += collective.start_delta_ns())
        .Add("duration_ns", collective.duration_ns())
        .Add("exposed_ns", collective.duration_ns() - collective.hidden_ns());
  }
  if (!collectives.empty()) record.Add("collectives", collectives);
  printer_.Print(record);
}

void SortByStep(std::vector<pb::StepRow>& rows) {
  std::ranges::stable_sort(rows, {}, [](const pb::StepRow& row) {
    return std::tuple(row.attempt(), row.step().number(), row.rank());
  });
}

void PrintStepTable(std::span<const pb::StepRow> rows) {
  std::map<pb::Flaw, size_t> footnotes;
  MakeTable(rows, true, footnotes).Print();
  PrintFootnotes(footnotes, 0);
  if (std::ranges::any_of(rows, &pb::StepRow::simulated)) PrintSimulatedNotice();
}

void GrowingStepTable::Print(std::vector<pb::StepRow> rows) {
  if (rows.empty()) return;
  if (widths_.empty() && rows[0].simulated()) PrintSimulatedNotice();
  SortByStep(rows);
  const size_t printed = footnotes_.size();
  MakeTable(rows, false, footnotes_).PrintMore(widths_);
  PrintFootnotes(footnotes_, printed);
}

std::string_view KindName(pb::Role role) {
  if (role == pb::ROLE_COMPUTE) return "compute";
  if (role == pb::ROLE_COMMUNICATION || role == pb::ROLE_HOST_COLLECTIVE) return "communication";
  if (role == pb::ROLE_INPUT_WAIT) return "input";
  return IsWork(role) ? "copy" : "host";
}

void PrintSimulatedNotice() { Print(Styled(Style::kYellow, "This job is simulated.") + '\n'); }

}  // namespace steptrace
