// What the events of any other Chrome trace mean: Horovod, MXNet, ONNX Runtime, Gorgonia and more.
#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>
#include <map>

#include "agent/formats/chrome_trace.h"
#include "agent/formats/shapes.h"
#include "trace/sorting.h"
#include "trace/text.h"

namespace steptrace {
namespace {

bool IsAnyOf(const std::string& phase, std::string_view phases) {
  return phase.size() == 1 && phases.contains(phase[0]);
}

// What joins the two ends of an asynchronous span, beside its category and name.
std::string AsyncId(const EventTable& table, const Row& row) {
  std::vector<Value> values(table.Width(row.shape));
  table.ReadValues(row, values.data());
  for (size_t at = 0; at < values.size(); ++at) {
    const pb::Field& field = table.shape(row.shape).fields(static_cast<int>(at));
    if (field.outer() && field.key().starts_with("id")) return table.Json(values[at]);
  }
  return "";
}

// Adds a derived span for each begin that has an end. An end need not repeat its begin's name.
void PairBeginsAndEnds(EventTable& table) {
  enum Edge : uint8_t { kNeither, kBegin, kEnd };
  struct Kind {
    Edge edge = kNeither;
    bool async = false;
    std::vector<Row>* open = nullptr;
    std::optional<ShapeId> span;
  };
  std::vector<Kind> kinds(table.shape_count());
  std::map<std::string, std::vector<Row>> open;
  for (ShapeId id = 0; id < kinds.size(); ++id) {
    const pb::Shape& shape = table.shape(id);
    if (shape.has_duration() || !IsAnyOf(shape.phase(), "BEbeSF")) continue;
    kinds[id] = {IsAnyOf(shape.phase(), "BbS") ? kBegin : kEnd, !IsAnyOf(shape.phase(), "BE"),
                 &open[shape.process() + '\n' + shape.thread()]};
  }
  std::vector<Row> edges;
  for (const Lane& lane : table.lanes()) {
    std::copy_if(lane.rows.begin(), lane.rows.end(), std::back_inserter(edges),
                 [&](const Row& row) { return kinds[row.shape].edge != kNeither; });
  }
  SortRuns(edges, &Row::start_ns);
  for (const Row& edge : edges) {
    std::vector<Row>* begins = kinds[edge.shape].open;
    if (kinds[edge.shape].async) {
      const pb::Shape& shape = table.shape(edge.shape);
      begins = &open[fmt::format("async\n{}\n{}\n{}", shape.category(), shape.name(),
                                 AsyncId(table, edge))];
    }
    if (kinds[edge.shape].edge == kBegin) {
      begins->push_back(edge);
      continue;
    }
    if (begins->empty()) continue;
    const Row begin = begins->back();
    begins->pop_back();
    Kind& kind = kinds[begin.shape];
    if (!kind.span) {
      pb::Shape span = DerivedSpan(table.shape(begin.shape), pb::ROLE_OTHER);
      // It does not nest with what its thread does meanwhile.
      if (kind.async) span.set_thread(JsonString(span.name()));
      kind.span = table.AddShape(std::move(span));
    }
    table.Append(*kind.span, begin.start_ns, edge.start_ns - begin.start_ns, nullptr);
  }
}

// A file of Gorgonia's holds one execution, and does not mark it.
void MarkWholeRun(EventTable& table) {
  Interval run;
  table.ForEach(IsHostOp, [&](const Row& row) { run.Extend(row.interval()); });
  if (run.IsSet())
    table.Append(table.AddShape(DerivedSpan({}, pb::ROLE_RUN)), run.start, run.Length(), nullptr);
}

}  // namespace

void InterpretPlainChrome(const ReadContext& context, CaptureDraft& draft) {
  EventTable& table = draft.table;
  draft.details.set_format("chrome");
  PairBeginsAndEnds(table);
  TrackNames names(table);
  // MXNet has a process for each device, on which it times operators from the host.
  static const RE2 mxnet_gpu(R"(gpu/(\d{1,5}))");
  bool gorgonia = false;
  for (ShapeId id = 0; id < table.shape_count(); ++id) {
    pb::Shape& shape = table.shape(id);
    if (!shape.has_duration()) continue;
    gorgonia = gorgonia || shape.category().starts_with("gorgonia.org/");
    int32_t gpu = 0;
    if (shape.category() == "Session" && shape.name() == "model_run") {
      shape.set_role(pb::ROLE_RUN);
    } else if (shape.category() == "Kernel" && HasArgument(shape, "stream")) {
      // ONNX Runtime does not say which GPU it uses.
      context.kinds.Classify(shape);
      if (shape.name().starts_with("Memcpy")) shape.set_role(pb::ROLE_COPY);
      shape.set_gpu(kSomeGpu);
      shape.set_stream(std::string(Unquoted(FixedArgument(shape, "stream"))));
    } else {
      shape.set_role(pb::ROLE_HOST_OP);
      if (RE2::FullMatch(names.Process(shape), mxnet_gpu, &gpu)) shape.set_gpu(gpu);
    }
  }
  if (gorgonia) MarkWholeRun(table);
}

}  // namespace steptrace
