#include "agent/live/live_shapes.h"

#include <fmt/core.h>

#include <bit>
#include <cmath>

#include "agent/formats/live_categories.h"
#include "agent/formats/shapes.h"
#include "trace/text.h"

namespace steptrace {
namespace {

using ring::Event;
using ring::Kind;
using ring::kNone;
using ring::Type;

void SetCategory(const LiveCategory& category, pb::Shape& shape) {
  shape.set_category(std::string(category.name));
  shape.set_role(category.role);
}

void MakeInstant(const char* phase, pb::Shape& shape) {
  shape.set_phase(phase);
  shape.set_has_duration(false);
}

// Which of a, b and c are columns, as bits.
uint32_t ColumnsOf(const Event& event) {
  const uint32_t given = (event.a != kNone) | (event.b != kNone) << 1 | (event.c != kNone) << 2;
  const Kind kind = ring::KindOf(event.name);
  switch (event.type) {
    case Type::kSpan:
      return kind >= Kind::kCollective ? given & 3 : 0;
    case Type::kMemory:
      return given & 3;
    case Type::kGpuSample:
      return given;
    case Type::kCall:
      return given & 1;
    case Type::kWork:
      return kind == Kind::kKernel ? given : given & 3;
    default:
      return 1;
  }
}

struct Column {
  const char* key;
  pb::Meaning meaning = pb::MEANING_NONE;
};

void AddColumns(const Event& event, std::initializer_list<Column> columns, pb::Shape& shape) {
  uint32_t wanted = ColumnsOf(event);
  for (const Column& column : columns) {
    if (std::exchange(wanted, wanted >> 1) & 1) AddField(column.key, column.meaning, shape);
  }
}

}  // namespace

void LiveShapes::Begin() {
  table_.Recycle();
  dimensions_.clear();
}

void LiveShapes::DescribeWork(const Event& event, pb::Shape& shape) const {
  const Kind kind = ring::KindOf(event.name);
  const Column correlation = {"correlation", pb::MEANING_CORRELATION};
  shape.set_process(std::to_string(event.gpu));
  shape.set_gpu(event.gpu);
  shape.set_stream(shape.thread());
  if (kind != Kind::kKernel) {
    SetCategory({kind == Kind::kMemset ? "gpu_memset" : "gpu_memcpy",
                 kind == Kind::kCopyToDevice ? pb::ROLE_COPY_TO_DEVICE : pb::ROLE_COPY},
                shape);
    return AddColumns(event, {correlation, {"bytes"}}, shape);
  }
  shape.set_category("kernel");
  shape.set_name(Demangled(shape.name()));
  kinds_.Classify(shape);
  AddColumns(event, {correlation, {"grid", pb::MEANING_GRID}, {"block", pb::MEANING_BLOCK}}, shape);
  if (event.extra != 0)
    AddField("registers per thread", pb::MEANING_REGISTERS, shape, std::to_string(event.extra));
}

pb::Shape LiveShapes::Describe(const Event& event) const {
  const Kind kind = ring::KindOf(event.name);
  pb::Shape shape = SpanShape(ValidUtf8(names_(event.name)), process_, std::to_string(event.track));
  if (event.type == Type::kSpan) {
    SetCategory(kLiveCategories[static_cast<size_t>(kind)], shape);
    if (kind < Kind::kCollective) return shape;
    shape.set_collective_kind(shape.name());
    shape.set_element_bytes(1);
    AddColumns(event,
               {{"Seq", pb::MEANING_COLLECTIVE_SEQUENCE},
                {"In msg nelems", pb::MEANING_COLLECTIVE_ELEMENTS}},
               shape);
    AddField("dtype", pb::MEANING_NONE, shape, "\"Byte\"");
    if (event.extra != 0)
      AddField("Process Group Name", pb::MEANING_COLLECTIVE_GROUP, shape,
               JsonString(ValidUtf8(names_(event.extra))));
  } else if (event.type == Type::kStep) {
    SetCategory(kLiveCategories.back(), shape);
    shape.set_name("step");
    AddColumns(event, {{"step", pb::MEANING_STEP}}, shape);
  } else if (event.type == Type::kMemory) {
    const bool on_gpu = event.gpu != ring::kHost;
    SetCategory({"cpu_instant_event", pb::ROLE_MEMORY_SAMPLE}, shape);
    MakeInstant("i", shape);
    shape.set_name("[memory]");
    if (on_gpu) shape.set_gpu(event.gpu);
    AddColumns(event,
               {{"Total Allocated", pb::MEANING_ALLOCATED_BYTES},
                {"Total Reserved", pb::MEANING_RESERVED_BYTES}},
               shape);
    AddField("Device Type", pb::MEANING_NONE, shape, on_gpu ? "1" : "0");
    AddField("Device Id", pb::MEANING_NONE, shape, std::to_string(DeviceOf(shape)));
  } else if (event.type == Type::kCall) {
    SetCategory(
        {"cuda_runtime", kind == Kind::kLaunch ? pb::ROLE_KERNEL_LAUNCH : pb::ROLE_RUNTIME_CALL},
        shape);
    AddColumns(event, {{"correlation", pb::MEANING_CORRELATION}}, shape);
  } else if (event.type == Type::kGpuSample) {
    MakeInstant("C", shape);
    shape.set_category("nvml");
    shape.set_name(DeviceName(event.gpu));
    AddColumns(event,
               {{"used bytes", pb::MEANING_USED_BYTES}, {"SM clock MHz"}, {"throttle reasons"}},
               shape);
  } else if (event.type == Type::kWork) {
    DescribeWork(event, shape);
  } else {
    MakeInstant("C", shape);
    shape.set_category(event.type == Type::kValue ? "value" : "count");
    AddColumns(event, {{"value"}}, shape);
  }
  return shape;
}

ShapeId LiveShapes::ShapeOf(const Event& event, bool derived) {
  const uint32_t sort =
      static_cast<uint32_t>(event.type) << 24 | derived << 20 | ColumnsOf(event) << 16 | event.gpu;
  const auto [entry, is_new] = shapes_.try_emplace(Key(sort, event.name, event.track, event.extra));
  if (is_new) {
    pb::Shape shape = Describe(event);
    shape.set_derived(derived);
    // Each may be on a track of its own, which takes about this much.
    bytes_ += shape.ByteSizeLong() + 1024;
    entry->second = table_.AddShape(std::move(shape));
  }
  return entry->second;
}

Value LiveShapes::Dimensions(int64_t packed) {
  const auto [entry, is_new] = dimensions_.try_emplace(packed);
  if (is_new) {
    entry->second = table_.AddText(
        fmt::format("[{}, {}, {}]", packed >> 32, packed >> 16 & 0xffff, packed & 0xffff));
  }
  return entry->second;
}

void LiveShapes::Append(const Event& event, bool derived) {
  std::array<Value, 3> values = {};
  size_t count = 0;
  uint32_t wanted = ColumnsOf(event);
  const bool is_kernel = event.type == Type::kWork && ring::KindOf(event.name) == Kind::kKernel;
  for (const int64_t* field : {&event.a, &event.b, &event.c}) {
    if ((std::exchange(wanted, wanted >> 1) & 1) == 0) continue;
    Value& value = values[count++] = *field;
    if (event.type == Type::kValue || event.type == Type::kCount) {
      const auto number = std::bit_cast<double>(value);
      value = std::abs(number) < 1e15 && number == std::trunc(number)
                  ? static_cast<Value>(number)
                  : table_.AddText(JsonNumber(number));
    } else if (is_kernel && field != &event.a) {
      value = Dimensions(value);
    } else if (IsText(value)) {
      value = table_.AddText(std::to_string(value));
    }
  }
  table_.Append(ShapeOf(event, derived), event.start_ns, event.end_ns - event.start_ns,
                values.data());
}

void LiveShapes::Append(const Event& event) {
  if (event.type != Type::kLost) Append(event, false);
}

void LiveShapes::AddNeighbour(const Event& event, std::vector<Row>& rows) {
  if (event.type == Type::kMemory) return Append(event, true);
  rows.push_back({event.start_ns, event.end_ns - event.start_ns, ShapeOf(event, false)});
}

std::vector<pb::Chunk> LiveShapes::TakeChunks() {
  std::vector<const pb::Shape*> added;
  for (size_t id = refs_.size(); id < table_.shape_count(); ++id)
    added.push_back(&table_.shape(id));
  PackedShapes packed = PackShapes(added);
  refs_.append_range(packed.refs);
  return std::move(packed.chunks);
}

}  // namespace steptrace
