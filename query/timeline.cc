#include <algorithm>
#include <map>

#include "query/answers.h"
#include "trace/block_codec.h"
#include "trace/status.h"
#include "trace/text.h"

namespace steptrace {
namespace {

// Gathers one device's spans by stream.
class TimelineBuilder {
 public:
  TimelineBuilder(int32_t device, Interval window) : device_(device), window_(window) {}

  void Add(const BlockEvents& block) {
    std::vector<ShapeFacts> facts;
    facts.reserve(block.shapes.size());
    for (const BlockEvents::Shape& entry : block.shapes) facts.push_back(FactsOf(*entry.shape));
    using Begin = std::pair<BlockEvents::Event, const Value*>;
    std::map<std::pair<std::string_view, std::string_view>, std::vector<Begin>> begins;
    const Value* next_values = block.values.data();
    for (BlockEvents::Event event : block.events) {
      const Value* values = std::exchange(next_values, next_values + facts[event.shape].width);
      const pb::Shape& source = *block.shapes[event.shape].shape;
      // A begin and its end are drawn as one span, if they are in one block.
      if (source.phase() == "B" || source.phase() == "E") {
        std::vector<Begin>& open = begins[{source.process(), source.thread()}];
        if (source.phase() == "B") open.emplace_back(event, values);
        if (source.phase() == "B" || open.empty()) continue;
        const int64_t end_ns = event.start_ns;
        std::tie(event, values) = open.back();
        event.duration_ns = end_ns - event.start_ns;
        open.pop_back();
      }
      ShapeFacts& shape = facts[event.shape];
      const bool in_window =
          window_.Holds(event.start_ns) ||
          (event.start_ns < window_.start && event.start_ns + event.duration_ns > window_.start);
      if (!shape.shown || !in_window) continue;
      if (shape.lane == nullptr) Place(*block.shapes[event.shape].shape, shape);
      pb::Timeline::Span& span = *shape.lane->add_spans();
      span.set_name(shape.name);
      span.set_role(block.shapes[event.shape].shape->role());
      span.set_offset_ns(event.start_ns - window_.start);
      span.set_duration_ns(event.duration_ns);
      if (shape.fixed_correlation) span.set_correlation(*shape.fixed_correlation);
      if (shape.correlation_column && !IsText(values[*shape.correlation_column])) {
        span.set_correlation(values[*shape.correlation_column]);
      }
    }
  }

  void MoveTo(pb::StepRow& row) {
    for (auto& [key, lane] : lanes_) {
      auto& spans = *lane.timeline.mutable_spans();
      std::stable_sort(
          spans.pointer_begin(), spans.pointer_end(),
          [](const auto* a, const auto* b) { return a->offset_ns() < b->offset_ns(); });
      *row.add_timelines() = std::move(lane.timeline);
    }
  }

 private:
  struct ShapeFacts {
    bool shown = false;
    uint32_t width = 0;
    std::optional<uint32_t> correlation_column;
    std::optional<int64_t> fixed_correlation;
    pb::Timeline* lane = nullptr;
    uint32_t name = 0;
  };
  struct Lane {
    pb::Timeline timeline;
    absl::flat_hash_map<std::string, uint32_t> names;
  };

  ShapeFacts FactsOf(const pb::Shape& shape) const {
    ShapeFacts facts = {.shown = device_ == kHost ? IsHostOp(shape.role()) || shape.phase() == "B"
                                                  : IsWork(shape.role())};
    for (const pb::Field& field : shape.fields()) {
      if (field.meaning() == pb::MEANING_CORRELATION) {
        facts.fixed_correlation = ParseInteger(field.json());
        if (field.json().empty()) facts.correlation_column = facts.width;
      }
      facts.width += field.json().empty();
    }
    return facts;
  }

  void Place(const pb::Shape& shape, ShapeFacts& facts) {
    const std::string stream(
        device_ == kHost ? Unquoted(shape.thread().empty() ? shape.process() : shape.thread())
                         : shape.stream());
    // Shorter names first puts numbers in order.
    Lane& lane = lanes_[{stream.size(), stream}];
    lane.timeline.set_stream(stream);
    if (device_ != kHost) lane.timeline.set_gpu(device_);
    const auto [name, is_new] = lane.names.try_emplace(shape.name(), lane.timeline.names_size());
    if (is_new) lane.timeline.add_names(shape.name());
    facts.lane = &lane.timeline;
    facts.name = name->second;
  }

  const int32_t device_;
  const Interval window_;
  std::map<std::pair<size_t, std::string>, Lane> lanes_;
};

}  // namespace

absl::Status AddTimelines(const JobView& view, const Roster::Entry& capture, pb::StepRow& row) {
  if (row.step().has_logged() || row.step().summary_only()) return absl::OkStatus();
  std::vector<int32_t> devices;
  for (const pb::DeviceFigures& device : row.step().devices()) {
    if (device.has_work()) devices.push_back(DeviceOf(device));
  }
  if (devices.empty()) devices.push_back(kHost);
  const Interval window = {row.step().start_ns(), EndNs(row.step())};
  Dictionary dictionary = view.MakeDictionary();
  for (const int32_t device : devices) {
    TimelineBuilder builder(device, window);
    RETURN_IF_ERROR(view.store().ForEachBlock(
        view.job(), capture.state, device, window, [&](const pb::Block& block) -> absl::Status {
          if (block.data().empty()) {
            row.set_events_expired(true);
            return absl::OkStatus();
          }
          ASSIGN_OR_RETURN(const BlockEvents events, DecodeBlock(block, dictionary));
          builder.Add(events);
          return absl::OkStatus();
        }));
    builder.MoveTo(row);
  }
  return absl::OkStatus();
}

}  // namespace steptrace
