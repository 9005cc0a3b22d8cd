// What the events of a TensorFlow 1 timeline mean. Its processes are devices, and only their
// names say which.
#include <re2/re2.h>

#include <array>
#include <map>

#include "agent/formats/chrome_trace.h"
#include "agent/formats/json_repair.h"
#include "agent/formats/shapes.h"
#include "trace/text.h"

namespace steptrace {
namespace {

void InterpretOp(const std::string& device, const KernelKinds& kinds, pb::Shape& shape) {
  // "stream:all" and "memcpy" repeat what the numbered streams hold.
  static const RE2 stream(R"((?i)gpu:(\d{1,6})\b.*/stream[:#]+(\d+))");
  static const RE2 copy("(?i)^mem(?:cpy|set)");
  static const RE2 dispatcher(R"((?i)^/job:.*gpu:(\d{1,6}) Compute$)");
  shape.set_node(json::StringContent(FixedArgument(shape, "name")));
  int32_t gpu = 0;
  if (RE2::PartialMatch(device, stream, &gpu, shape.mutable_stream())) {
    shape.set_gpu(gpu);
    if (!RE2::PartialMatch(shape.name(), copy)) return kinds.Classify(shape);
    const bool to_device = shape.name().contains("HtoD");
    shape.set_role(to_device ? pb::ROLE_COPY_TO_DEVICE : pb::ROLE_COPY);
  } else if (!device.starts_with("/job:")) {
    return;
  } else if (FixedArgument(shape, "name") == "\"_SOURCE\"") {
    shape.set_role(pb::ROLE_RUN_SOURCE);
  } else if (shape.name().starts_with("IteratorGetNext")) {
    shape.set_role(pb::ROLE_INPUT_WAIT);
  } else if (RE2::PartialMatch(device, dispatcher, &gpu)) {
    shape.set_role(pb::ROLE_DISPATCH);
    shape.set_gpu(gpu);
  } else {
    shape.set_role(pb::ROLE_HOST_OP);
  }
}

std::optional<int32_t> DeviceOfAllocator(const std::string& allocator) {
  static const RE2 on_gpu(R"(GPU_(\d{1,6})_bfc)");
  static const RE2 on_host("(?i)cpu|host");
  int32_t gpu = 0;
  if (RE2::FullMatch(allocator, on_gpu, &gpu)) return gpu;
  return RE2::PartialMatch(allocator, on_host) ? std::optional(kHost) : std::nullopt;
}

// A counter is named after its allocator.
void InterpretCounter(pb::Shape& shape) {
  const std::optional<int32_t> device = DeviceOfAllocator(shape.name());
  if (!device) return;
  if (device != kHost) shape.set_gpu(*device);
  shape.set_role(pb::ROLE_MEMORY_SAMPLE);
  shape.set_stream(shape.name());
  GiveMeaning(shape.name(), pb::MEANING_ALLOCATED_BYTES, shape);
}

// A tensor is an object that is made (N), described (O) and destroyed (D) under one id.
void AddAllocations(EventTable& table) {
  static const RE2 description(R"(requested_bytes: (\d{1,15})\\n.*?allocator_name: (?:\\")?(\w+))");
  struct Tensor {
    std::optional<Row> made, destroyed;
    int64_t bytes = 0;
    std::string allocator;
  };
  std::map<std::pair<std::string, Value>, Tensor> tensors;
  std::vector<Value> values(kMaxFields);
  table.ForEach(pb::ROLE_OTHER, [&](const Row& row) {
    const pb::Shape& shape = table.shape(row.shape);
    if (shape.category() != "Tensor") return;
    table.ReadValues(row, values.data());
    Value id = 0;
    std::string_view snapshot;
    for (int at = 0; at < static_cast<int>(table.Width(row.shape)); ++at) {
      if (shape.fields(at).key() == "id") id = values[at];
      if (shape.fields(at).key() == "snapshot" && IsText(values[at]))
        snapshot = table.text(values[at]);
    }
    Tensor& tensor = tensors[{shape.name(), id}];
    if (shape.phase() == "N") tensor.made = row;
    if (shape.phase() == "D") tensor.destroyed = row;
    if (shape.phase() == "O")
      RE2::PartialMatch(std::string(snapshot), description, &tensor.bytes, &tensor.allocator);
  });
  Value address = 0;
  for (const auto& [key, tensor] : tensors) {
    const std::optional<int32_t> device = DeviceOfAllocator(tensor.allocator);
    if (!device || !tensor.made) continue;
    pb::Shape shape = DerivedSpan(table.shape(tensor.made->shape), pb::ROLE_ALLOCATION);
    shape.set_has_duration(false);
    if (device != kHost) shape.set_gpu(*device);
    for (const pb::Meaning meaning : {pb::MEANING_ADDRESS, pb::MEANING_CHANGE_BYTES})
      shape.add_fields()->set_meaning(meaning);
    const ShapeId id = table.AddShape(std::move(shape));
    std::array<Value, 2> change = {++address, tensor.bytes};
    table.Append(id, tensor.made->start_ns, 0, change.data());
    change[1] = -tensor.bytes;
    if (tensor.destroyed) table.Append(id, tensor.destroyed->start_ns, 0, change.data());
  }
}

}  // namespace

bool InterpretTf1(const ChromeFile& /*file*/, const ReadContext& context, CaptureDraft& draft) {
  EventTable& table = draft.table;
  TrackNames names(table);
  const auto is_device = [](const auto& process) {
    return process.second.starts_with('/') && process.second.ends_with(" Compute");
  };
  if (std::none_of(names.processes.begin(), names.processes.end(), is_device)) return false;
  draft.details.set_format("tf1");
  for (ShapeId id = 0; id < table.shape_count(); ++id) {
    pb::Shape& shape = table.shape(id);
    if (shape.has_duration()) InterpretOp(names.Process(shape), context.kinds, shape);
    if (shape.phase() == "C") InterpretCounter(shape);
  }
  AddAllocations(table);
  return true;
}

}  // namespace steptrace
