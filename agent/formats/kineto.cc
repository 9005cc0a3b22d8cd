// What the events of PyTorch's profiler mean, from 2021 to today.
#include <re2/re2.h>

#include "agent/formats/chrome_trace.h"
#include "agent/formats/live_categories.h"
#include "agent/formats/shapes.h"
#include "trace/text.h"

namespace steptrace {
namespace {

bool IsAnyOf(std::string_view text, std::initializer_list<std::string_view> choices) {
  return std::ranges::contains(choices, text);
}

std::optional<int32_t> Index(std::string_view json) {
  const std::optional<int64_t> number = ParseInteger(Unquoted(json));
  if (!number || *number < 0 || *number >= kSomeGpu) return std::nullopt;
  return static_cast<int32_t>(*number);
}

uint32_t ElementBytes(std::string_view type) {
  if (IsAnyOf(type, {"Byte", "Char", "Bool"}) || type.starts_with("Float8")) return 1;
  if (IsAnyOf(type, {"Half", "BFloat16", "Short"})) return 2;
  if (IsAnyOf(type, {"Float", "Int"})) return 4;
  if (IsAnyOf(type, {"Double", "Long", "ComplexFloat"})) return 8;
  return 0;
}

void DescribeCollective(pb::Shape& shape) {
  GiveMeaning("Collective name", pb::MEANING_COLLECTIVE_KIND, shape);
  GiveMeaning("Process Group Name", pb::MEANING_COLLECTIVE_GROUP, shape);
  GiveMeaning("Seq", pb::MEANING_COLLECTIVE_SEQUENCE, shape);
  GiveMeaning("In msg nelems", pb::MEANING_COLLECTIVE_ELEMENTS, shape);
  shape.set_element_bytes(ElementBytes(Unquoted(FixedArgument(shape, "dtype"))));
}

void PlaceWork(pb::Shape& shape) {
  shape.set_gpu(Index(FixedArgument(shape, "device")).value_or(Index(shape.process()).value_or(0)));
  std::string_view stream = Unquoted(FixedArgument(shape, "stream"));
  if (!ParseInteger(stream)) stream = Unquoted(shape.thread());
  if (stream.starts_with("stream ")) stream.remove_prefix(sizeof "stream");
  shape.set_stream(std::string(stream));
  GiveMeaning("correlation", pb::MEANING_CORRELATION, shape);
}

void InterpretHostSpan(pb::Shape& shape) {
  constexpr std::string_view kMarker = "ProfilerStep#";
  const std::string_view name = shape.name();
  const auto step =
      name.starts_with(kMarker) ? ParseInteger(name.substr(kMarker.size())) : std::nullopt;
  if (step && *step > -kTimeLimit && *step < kTimeLimit) {
    shape.set_role(pb::ROLE_STEP_MARKER);
    shape.set_step(*step);
  } else if (name.starts_with("Optimizer.step#") || name == "Optimizer.step") {
    shape.set_role(pb::ROLE_OPTIMIZER_STEP);
  } else if (name.starts_with("enumerate(DataLoader)") && name.ends_with("__next__")) {
    shape.set_role(pb::ROLE_INPUT_WAIT);
  } else if (name.starts_with("nccl:") || name.starts_with("gloo:")) {
    shape.set_role(name.starts_with("nccl:") ? pb::ROLE_COLLECTIVE_CALL : pb::ROLE_HOST_COLLECTIVE);
    shape.set_collective_kind(std::string(name.substr(name.find(':') + 1)));
    DescribeCollective(shape);
  } else {
    shape.set_role(pb::ROLE_HOST_OP);
  }
}

void InterpretMemorySample(pb::Shape& shape) {
  const bool on_host = Index(FixedArgument(shape, "Device Type")) == 0;
  const std::optional<int32_t> gpu = Index(FixedArgument(shape, "Device Id"));
  if (!on_host && !gpu) return;
  shape.set_role(shape.name() == "[memory]" ? pb::ROLE_MEMORY_SAMPLE : pb::ROLE_OUT_OF_MEMORY);
  GiveMeaning("Addr", pb::MEANING_ADDRESS, shape);
  GiveMeaning("Bytes", pb::MEANING_CHANGE_BYTES, shape);
  GiveMeaning("Total Allocated", pb::MEANING_ALLOCATED_BYTES, shape);
  // The host's allocator reserves nothing that it could report, and writes zero.
  if (on_host) return;
  shape.set_gpu(*gpu);
  GiveMeaning("Total Reserved", pb::MEANING_RESERVED_BYTES, shape);
}

void Interpret(const KernelKinds& kinds, pb::Shape& shape) {
  static const RE2 launch("Launch(Cooperative)?Kernel|GraphLaunch");
  const std::string_view category = shape.category();
  if (!shape.has_duration()) {
    if (IsAnyOf(shape.name(), {"[memory]", "[OutOfMemory]"}) && shape.has_start())
      InterpretMemorySample(shape);
  } else if (IsAnyOf(category, {"kernel", "Kernel", "mtia_ccp_events"})) {
    kinds.Classify(shape);
    GiveMeaning("grid", pb::MEANING_GRID, shape);
    GiveMeaning("block", pb::MEANING_BLOCK, shape);
    GiveMeaning("registers per thread", pb::MEANING_REGISTERS, shape);
    GiveMeaning("est. achieved occupancy %", pb::MEANING_OCCUPANCY_PERCENT, shape);
    PlaceWork(shape);
    if (shape.role() == pb::ROLE_COMMUNICATION) DescribeCollective(shape);
  } else if (IsAnyOf(category, {"gpu_memcpy", "gpu_memset", "Memcpy", "Memset"})) {
    const bool to_device = shape.name().contains("HtoD") || shape.name().contains("M2D");
    shape.set_role(to_device ? pb::ROLE_COPY_TO_DEVICE : pb::ROLE_COPY);
    PlaceWork(shape);
  } else if (category.ends_with("_runtime") || category.ends_with("_driver") ||
             category == "Runtime") {
    const bool launches = RE2::PartialMatch(shape.name(), launch);
    shape.set_role(launches ? pb::ROLE_KERNEL_LAUNCH : pb::ROLE_RUNTIME_CALL);
    GiveMeaning("correlation", pb::MEANING_CORRELATION, shape);
  } else if (IsAnyOf(category, {"cpu_op", "user_annotation", "Operator"})) {
    InterpretHostSpan(shape);
  } else if (category == "Trace") {
    shape.set_role(pb::ROLE_PROFILER);
  } else if (const auto* live = std::ranges::find(kLiveCategories, category, &LiveCategory::name);
             live != kLiveCategories.end()) {
    shape.set_role(live->role);
    GiveMeaning("step", pb::MEANING_STEP, shape);
    if (!category.starts_with("collective")) return;
    shape.set_collective_kind(shape.name());
    DescribeCollective(shape);
  }
}

}  // namespace

bool InterpretKineto(const ChromeFile& file, const ReadContext& context, CaptureDraft& draft) {
  bool known = !file.Find("schemaVersion").empty() || !file.Find("distributedInfo").empty();
  for (ShapeId id = 0; id < draft.table.shape_count() && !known; ++id) {
    known = IsAnyOf(draft.table.shape(id).category(),
                    {"cpu_op", "user_annotation", "cuda_runtime", "kernel", "python_function",
                     "Operator", "Runtime"});
  }
  if (!known) return false;
  draft.details.set_format("kineto");
  for (ShapeId id = 0; id < draft.table.shape_count(); ++id) {
    pb::Shape& shape = draft.table.shape(id);
    Interpret(context.kinds, shape);
    const bool on_host = shape.role() != pb::ROLE_OTHER && shape.role() != pb::ROLE_PROFILER &&
                         !IsWork(shape.role());
    if (shape.role() == pb::ROLE_STEP_MARKER || (on_host && draft.capture.process().empty())) {
      draft.capture.set_process(shape.process());
    }
  }
  return true;
}

}  // namespace steptrace
