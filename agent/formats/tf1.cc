// What the events of a TensorFlow 1 timeline mean. Its processes are devices, and only their
// names say which.
#include <re2/re2.h>

#include "agent/formats/chrome_trace.h"
#include "trace/text.h"

namespace steptrace {
namespace {

void InterpretOp(const std::string& device, const KernelKinds& kinds, pb::Shape& shape) {
  // "stream:all" and "memcpy" repeat what the numbered streams hold.
  static const RE2 stream(R"((?i)gpu:(\d{1,6})\b.*/stream[:#]+(\d+))");
  static const RE2 copy("(?i)^mem(?:cpy|set)");
  static const RE2 dispatcher(R"((?i)^/job:.*gpu:\d+ Compute$)");
  int32_t gpu = 0;
  if (RE2::PartialMatch(device, stream, &gpu, shape.mutable_stream())) {
    shape.set_gpu(gpu);
    if (!RE2::PartialMatch(shape.name(), copy)) return kinds.Classify(shape);
    const bool to_device = shape.name().find("HtoD") != std::string::npos;
    shape.set_role(to_device ? pb::ROLE_COPY_TO_DEVICE : pb::ROLE_COPY);
  } else if (!device.starts_with("/job:")) {
    return;
  } else if (FixedArgument(shape, "name") == "\"_SOURCE\"") {
    shape.set_role(pb::ROLE_RUN_SOURCE);
  } else if (shape.name().starts_with("IteratorGetNext")) {
    shape.set_role(pb::ROLE_INPUT_WAIT);
  } else {
    shape.set_role(RE2::PartialMatch(device, dispatcher) ? pb::ROLE_DISPATCH : pb::ROLE_HOST_OP);
  }
}

// A counter is named after its allocator.
void InterpretCounter(pb::Shape& shape) {
  static const RE2 on_gpu(R"(GPU_(\d{1,6})_bfc)");
  static const RE2 on_host("(?i)cpu|host");
  int32_t gpu = 0;
  if (RE2::FullMatch(shape.name(), on_gpu, &gpu)) {
    shape.set_gpu(gpu);
  } else if (!RE2::PartialMatch(shape.name(), on_host)) {
    return;
  }
  shape.set_role(pb::ROLE_MEMORY_SAMPLE);
  GiveMeaning(shape.name(), pb::MEANING_ALLOCATED_BYTES, shape);
}

}  // namespace

bool InterpretTf1(const ChromeFile& /*file*/, const KernelKinds& kinds, CaptureDraft& draft) {
  EventTable& table = draft.table;
  absl::flat_hash_map<std::string, std::string> devices;
  bool known = false;
  for (ShapeId id = 0; id < table.shape_count(); ++id) {
    const pb::Shape& shape = table.shape(id);
    if (shape.phase() != "M" || shape.name() != "process_name") continue;
    const std::string& name = devices[shape.process()] = Unquoted(FixedArgument(shape, "name"));
    known = known || (name.starts_with('/') && name.ends_with(" Compute"));
  }
  if (!known) return false;
  draft.details.set_format("tf1");
  for (ShapeId id = 0; id < table.shape_count(); ++id) {
    pb::Shape& shape = table.shape(id);
    if (shape.has_duration()) InterpretOp(devices[shape.process()], kinds, shape);
    if (shape.phase() == "C") InterpretCounter(shape);
  }
  return true;
}

}  // namespace steptrace
