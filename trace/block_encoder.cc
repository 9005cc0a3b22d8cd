#include <algorithm>
#include <array>
#include <cstring>
#include <memory>

#include "trace/block_codec.h"
#include "trace/block_model.h"
#include "trace/compression.h"
#include "trace/intervals.h"
#include "trace/varint.h"

namespace steptrace {
namespace {

using namespace block_model;

static_assert(std::endian::native == std::endian::little);

// Writes the tokens and gaps of a block.
class TimeEncoder {
 public:
  TimeEncoder(const Layout& layout, size_t events)
      : layout_(layout),
        // Two gaps an event, and room for the last eight-byte store.
        low_bits_(std::make_unique_for_overwrite<char[]>(16 * events + 16)) {}

  // Times count from the block's start, in its unit.
  void Add(uint32_t shape, uint64_t start, uint64_t duration) {
    const Layout::Shape& info = layout_.shapes[shape];
    if (info.track != track_ || start < cursor_) {
      Finish();
      tokens_.Varint(kRestart);
      track_ = info.track;
      cursor_ = 0;
    }
    // An instant at a span's very end stays inside it, so that a flow always follows its span's
    // start, even where that span is empty.
    while (!open_.empty() && open_.back().end < start + info.has_duration) Close();
    const bool loose = !open_.empty() && open_.back().end < start + duration;
    tokens_.Varint(BeginToken(shape, loose));
    Gap(info.gap_kind, shape, false, start - cursor_);
    cursor_ = start;
    if (loose) {
      Gap(kToSpanEnd, shape, true, duration);
    } else if (info.has_duration) {
      open_.push_back({start + duration, shape});
    }
  }

  void Finish() {
    while (!open_.empty()) Close();
  }

  std::string_view tokens() const { return tokens_.bytes(); }

  void WriteGaps(ByteWriter& out) const {
    for (const ByteWriter& symbols : symbols_) out.Sized(CompressNoise(symbols.bytes()));
    out.Sized({low_bits_.get(), full_bytes_ + (pending_count_ > 0)});
  }

 private:
  struct Open {
    uint64_t end;
    uint32_t shape;
  };

  void Close() {
    const Open span = open_.back();
    open_.pop_back();
    tokens_.Varint(kClose);
    Gap(kToSpanEnd, span.shape, true, span.end - cursor_);
    cursor_ = span.end;
  }

  void Gap(GapKind kind, uint32_t shape, bool end, uint64_t gap) {
    const uint8_t symbol = SymbolOfGap(gap);
    // These nearly always share their time with a span, so zero is the best prediction.
    if (kind == kToOther) {
      symbols_[kind].Byte(symbol);
    } else {
      symbols_[kind].Byte(symbol - predictor_.Predict(shape, end));
      predictor_.Observe(symbol);
    }
    int bits = LowBitsOfGap(gap);
    if (bits > 32) [[unlikely]] {
      PutBits(gap, 32);
      gap >>= 32;
      bits -= 32;
    }
    PutBits(gap, bits);
  }

  void PutBits(uint64_t value, int count) {
    pending_ |= (value & ((uint64_t{1} << count) - 1)) << pending_count_;
    pending_count_ += count;
    std::memcpy(low_bits_.get() + full_bytes_, &pending_, sizeof pending_);
    full_bytes_ += pending_count_ / 8;
    pending_ >>= pending_count_ & ~7;
    pending_count_ &= 7;
  }

  const Layout& layout_;
  GapPredictor predictor_;
  std::vector<Open> open_;
  uint32_t track_ = 0;
  uint64_t cursor_ = 0;
  ByteWriter tokens_;
  std::array<ByteWriter, kGapKinds> symbols_;
  std::unique_ptr<char[]> low_bits_;
  size_t full_bytes_ = 0;
  uint64_t pending_ = 0;
  int pending_count_ = 0;
};

// Tries every reference on stretches spread over the block, and keeps for each column the one
// whose differences are smallest and most often the same as the last time.
std::vector<uint32_t> ChooseReferences(const BlockEvents& block, const Layout& layout) {
  constexpr uint32_t kMaxColumnsTried = 32;
  constexpr size_t kStretch = 128;
  // A stretch starts with stale history, so its first events are not judged.
  constexpr size_t kWarmUp = 32;
  const uint32_t references = kLastOfColumn + std::min(layout.columns, kMaxColumnsTried);
  const size_t stride = std::max(kStretch, block.events.size() / 16);

  ValueHistory history(layout);
  std::vector<uint32_t> costs(size_t{layout.columns} * references);
  std::vector<uint64_t> last_differences(costs.size());
  size_t first_value = 0;
  for (size_t at = 0, in_stride = 0; at < block.events.size(); ++at) {
    const Layout::Shape& shape = layout.shapes[block.events[at].shape];
    const Value* value = block.values.data() + first_value;
    for (uint32_t slot = shape.first_slot; in_stride < kStretch && slot < shape.end_slot; ++slot) {
      const size_t first_cost = size_t{layout.column_of_slot[slot]} * references;
      const bool judged = in_stride >= kWarmUp || stride == kStretch;
      for (uint32_t reference = 0; judged && reference < references; ++reference) {
        const uint64_t difference = Difference(*value, history.At(history.Locate(slot, reference)));
        uint64_t& last = last_differences[first_cost + reference];
        costs[first_cost + reference] += difference == last ? 0 : 4 + std::bit_width(difference);
        last = difference;
      }
      history.Observe(slot, *value++);
    }
    first_value += shape.end_slot - shape.first_slot;
    if (++in_stride == stride) in_stride = 0;
  }

  std::vector<uint32_t> chosen(layout.columns);
  for (uint32_t column = 0; column < layout.columns; ++column) {
    const uint32_t* cost = costs.data() + size_t{column} * references;
    chosen[column] = kLastOfKey;
    for (uint32_t reference = 0; reference < references; ++reference) {
      if (cost[reference] < cost[chosen[column]]) chosen[column] = reference;
    }
  }
  return chosen;
}

std::vector<ByteWriter> EncodeColumns(const BlockEvents& block, const Layout& layout,
                                      std::span<const uint32_t> references) {
  ValueHistory history(layout);
  std::vector<uint32_t> locations(layout.column_of_slot.size());
  for (uint32_t slot = 0; slot < locations.size(); ++slot) {
    locations[slot] = history.Locate(slot, references[layout.column_of_slot[slot]]);
  }
  std::vector<ByteWriter> columns(layout.columns);
  const Value* value = block.values.data();
  for (const BlockEvents::Event& event : block.events) {
    const Layout::Shape shape = layout.shapes[event.shape];
    for (uint32_t slot = shape.first_slot; slot < shape.end_slot; ++slot, ++value) {
      columns[layout.column_of_slot[slot]].Varint(Difference(*value, history.At(locations[slot])));
      history.Observe(slot, *value);
    }
  }
  return columns;
}

}  // namespace

pb::Block EncodeBlock(const BlockEvents& events) {
  Interval extent;
  bool whole_microseconds = true;
  for (const BlockEvents::Event& event : events.events) {
    extent.Extend({event.start_ns, event.start_ns + event.duration_ns});
    whole_microseconds = whole_microseconds && event.duration_ns % kMicrosecond == 0 &&
                         (event.start_ns - events.events[0].start_ns) % kMicrosecond == 0;
  }
  const Layout layout(events.shapes);
  TimeEncoder times(layout, events.events.size());
  for (const BlockEvents::Event& event : events.events) {
    const uint64_t start = event.start_ns - extent.start;
    const uint64_t duration = event.duration_ns;
    times.Add(event.shape, whole_microseconds ? start / kMicrosecond : start,
              whole_microseconds ? duration / kMicrosecond : duration);
  }
  times.Finish();
  const std::vector<uint32_t> references = ChooseReferences(events, layout);
  const std::vector<ByteWriter> columns = EncodeColumns(events, layout, references);

  pb::Block block;
  ByteWriter head;
  head.Varint(whole_microseconds ? kMicrosecond : 1);
  head.Varint(events.shapes.size());
  uint32_t last_index = 0;
  for (const BlockEvents::Shape& shape : events.shapes) {
    head.Varint(ListChunk(shape.ref.chunk, *block.mutable_chunks()));
    head.Varint(Difference(shape.ref.index, last_index));
    last_index = shape.ref.index;
  }
  head.Varint(events.texts.size());
  for (const std::string& text : events.texts) head.Sized(text);
  head.Varint(times.tokens().size());
  for (uint32_t column = 0; column < layout.columns; ++column) {
    head.Varint(references[column]);
    head.Varint(columns[column].bytes().size());
  }
  std::vector<std::string_view> parts = {head.bytes(), times.tokens()};
  for (const ByteWriter& column : columns) parts.push_back(column.bytes());

  ByteWriter data;
  data.Byte(kBlockVersion);
  data.Sized(Compress(parts));
  times.WriteGaps(data);

  block.set_start_ns(extent.start);
  block.set_end_ns(extent.end);
  block.set_events(static_cast<uint32_t>(events.events.size()));
  block.set_data(std::string(data.bytes()));
  block.set_checksum(Hash(block.data()));
  return block;
}

}  // namespace steptrace
