// What the events of XLA's profiler mean: TensorFlow 2 and JAX, from an .xplane.pb or its JSON.
#include <re2/re2.h>

#include <algorithm>

#include "agent/formats/chrome_trace.h"
#include "agent/formats/json_repair.h"
#include "agent/formats/shapes.h"
#include "trace/text.h"

namespace steptrace {
namespace {

std::optional<int64_t> TrailingNumber(std::string_view json) {
  static const RE2 pattern(R"((?:^|\D)(\d{1,18})$)");
  int64_t number = 0;
  if (!RE2::PartialMatch(std::string(Unquoted(json)), pattern, &number)) return std::nullopt;
  return number;
}

// XLA's `group_id` is not a step: it can claim an eager op that comes a second later.
std::optional<int64_t> StepOf(const pb::Shape& shape) {
  const std::optional<int64_t> number = TrailingNumber(FixedArgument(shape, "step_num"));
  return number ? number : TrailingNumber(FixedArgument(shape, "step_name"));
}

void InterpretMemory(pb::Shape& shape) {
  // Some versions overwrite the name's first letter with a zero byte.
  static const RE2 on_gpu(R"(PU_(\d{1,5})_bfc$)");
  static const RE2 on_host("(?i)pu$|host");
  const std::string allocator = json::StringContent(FixedArgument(shape, "allocator_name"));
  const std::optional<int64_t> tpu = ParseInteger(Unquoted(FixedArgument(shape, "index_on_host")));
  int32_t gpu = 0;
  if (RE2::PartialMatch(allocator, on_gpu, &gpu)) {
    shape.set_gpu(gpu);
  } else if (tpu >= 0 && tpu < kFirstTpu) {
    shape.set_gpu(kFirstTpu + static_cast<int32_t>(*tpu));
  } else if (!RE2::PartialMatch(allocator, on_host)) {
    return;
  }
  shape.set_role(pb::ROLE_MEMORY_SAMPLE);
  shape.set_stream(allocator);
  GiveMeaning("bytes_allocated", pb::MEANING_ALLOCATED_BYTES, shape);
  GiveMeaning("bytes_reserved", pb::MEANING_MORE_ALLOCATED_BYTES, shape);
  GiveMeaning("addr", pb::MEANING_ADDRESS, shape);
  GiveMeaning("tf_op", pb::MEANING_OWNER, shape);
  if (shape.name() == "MemoryAllocation")
    GiveMeaning("allocation_bytes", pb::MEANING_TAKEN_BYTES, shape);
}

void InterpretHost(pb::Shape& shape) {
  const std::string& name = shape.name();
  if (const std::optional<int64_t> step = StepOf(shape)) {
    shape.set_role(pb::ROLE_STEP_MARKER);
    shape.set_step(*step);
  } else if (name == "MemoryAllocation" || name == "MemoryDeallocation") {
    InterpretMemory(shape);
  } else if (HasArgument(shape, "correlation_id")) {
    shape.set_role(pb::ROLE_RUNTIME_CALL);
  } else if (name.ends_with("IteratorGetNext") || name == "IteratorGetNextOp::DoCompute") {
    shape.set_role(pb::ROLE_INPUT_WAIT);
  } else {
    shape.set_role(name.starts_with("Iterator::") ? pb::ROLE_INPUT_STAGE : pb::ROLE_HOST_OP);
  }
}

// The host's spans show only the executor, but work says which op it is for.
void NameOp(pb::Shape& shape) {
  static const RE2 framework_op("(.+):([^:]+)");
  static const RE2 compiled_op(R"(((.+?)(?:\.\d+)*))");
  for (const auto& [key, pattern] :
       {std::pair{"tf_op", &framework_op}, {"level 0", &framework_op}, {"hlo_op", &compiled_op}}) {
    if (RE2::FullMatch(json::StringContent(FixedArgument(shape, key)), *pattern,
                       shape.mutable_node(), shape.mutable_op())) {
      return;
    }
  }
}

// A device's other lines are derived from these.
void InterpretDevice(int32_t device, const std::string& line, const KernelKinds& kinds,
                     pb::Shape& shape) {
  static const RE2 stream(R"(^Stream #(\d+))");
  static const RE2 copy("(?i)^mem(?:cpy|set)");
  static const RE2 to_device("H2D|HtoD|HostToDevice");
  static const RE2 collective(
      "^%?(all-reduce|all-gather|reduce-scatter|all-to-all|collective-permute)");
  if (device >= kFirstTpu) {
    if (line != "XLA Ops") return;
    shape.set_stream(line);
    const bool communicates =
        RE2::PartialMatch(shape.name(), collective, shape.mutable_collective_kind());
    shape.set_role(communicates ? pb::ROLE_COMMUNICATION : pb::ROLE_COMPUTE);
  } else if (!RE2::PartialMatch(line, stream, shape.mutable_stream())) {
    return;
  } else if (HasArgument(shape, "memcpy_details") || HasArgument(shape, "Memset_details") ||
             RE2::PartialMatch(shape.name(), copy)) {
    shape.set_role(RE2::PartialMatch(shape.name(), to_device) ? pb::ROLE_COPY_TO_DEVICE
                                                              : pb::ROLE_COPY);
  } else {
    kinds.Classify(shape);
    GiveMeaning("kernel_details", pb::MEANING_LAUNCH_WORDS, shape);
  }
  shape.set_gpu(device);
  if (device < kFirstTpu) NameOp(shape);
}

// Its files are <host>.xplane.pb and <host>.trace.json.gz.
std::string HostOfFile(const std::filesystem::path& path) {
  static const RE2 pattern(R"((.+)\.(?:xplane\.pb|trace\.json(?:\.gz)?))");
  std::string host;
  return RE2::FullMatch(path.filename().string(), pattern, &host) ? Printable(host) : "";
}

}  // namespace

std::optional<int32_t> DeviceOfPlane(const std::string& plane) {
  // A TPU's sparse cores are further planes, whose names go on after the number.
  static const RE2 pattern(R"(/device:(GPU|TPU):(\d{1,5})(?: \(pid \d+\))?$)");
  std::string kind;
  int32_t index = 0;
  if (!RE2::PartialMatch(plane, pattern, &kind, &index)) return std::nullopt;
  return kind == "TPU" ? kFirstTpu + index : index;
}

bool InterpretXla(const ChromeFile& /*file*/, const ReadContext& context, CaptureDraft& draft) {
  EventTable& table = draft.table;
  TrackNames names(table);
  const auto is_plane = [](const auto& process) {
    return process.second.contains("/host:") || DeviceOfPlane(process.second);
  };
  if (std::none_of(names.processes.begin(), names.processes.end(), is_plane)) return false;
  draft.details.set_format("xla");
  // It names no process. Each host has one profile at a time, so the host tells them apart.
  draft.capture.set_process("xla");
  if (draft.capture.host().empty()) draft.capture.set_host(HostOfFile(context.path));

  bool marked_on_host = false;
  std::vector<pb::Shape*> device_steps;
  for (ShapeId id = 0; id < table.shape_count(); ++id) {
    pb::Shape& shape = table.shape(id);
    if (!shape.has_duration()) continue;
    const std::string plane = names.Process(shape);
    if (const std::optional<int32_t> device = DeviceOfPlane(plane)) {
      InterpretDevice(*device, names.Thread(shape), context.kinds, shape);
      if (names.Thread(shape) == "Steps") device_steps.push_back(&shape);
    } else if (plane.contains("/host:")) {
      InterpretHost(shape);
      marked_on_host = marked_on_host || shape.role() == pb::ROLE_STEP_MARKER;
    }
  }
  if (marked_on_host || device_steps.empty()) {
    for (ShapeId id = 0; id < table.shape_count(); ++id)
      GiveMeaning("correlation_id", pb::MEANING_CORRELATION, table.shape(id));
    return true;
  }
  // These markers are in the device's time, so work goes by when it runs and not by its launch.
  for (pb::Shape* shape : device_steps) {
    const std::optional<int64_t> step =
        StepOf(*shape) ? StepOf(*shape) : TrailingNumber(shape->name());
    if (!step) continue;
    shape->set_role(pb::ROLE_STEP_MARKER);
    shape->set_step(*step);
  }
  return true;
}

// The JSON has no epoch, leaves out memory events, renames some, and may keep only the earliest.
// The times of the first few host spans are what both files have.
uint64_t XlaFamily(const EventTable& table) {
  constexpr size_t kSpans = 16;
  std::vector<std::pair<int64_t, int64_t>> spans;
  for (const Lane& lane : table.lanes()) {
    size_t taken = 0;
    for (auto row = lane.rows.begin(); row != lane.rows.end() && taken < 2 * kSpans; ++row) {
      if (!IsHostOp(table.role(row->shape)) || row->duration_ns == 0) continue;
      spans.emplace_back(row->start_ns, row->duration_ns);
      ++taken;
    }
  }
  if (spans.empty()) return table.first_digest();
  std::ranges::sort(spans);
  spans.resize(std::min(spans.size(), kSpans));
  std::string times;
  for (const auto& [start, duration] : spans)
    times += std::to_string(start - spans[0].first) + " " + std::to_string(duration) + " ";
  return Hash(times);
}

}  // namespace steptrace
