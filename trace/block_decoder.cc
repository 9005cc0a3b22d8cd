#include <array>

#include "trace/block_codec.h"
#include "trace/block_model.h"
#include "trace/compression.h"
#include "trace/status.h"
#include "trace/varint.h"

namespace steptrace {
namespace {

using namespace block_model;

absl::Status Malformed(std::string_view part) {
  return Error(Code::kDataLoss, "a block's {} are malformed", part);
}

// Reads what TimeEncoder wrote.
class TimeDecoder {
 public:
  absl::Status ReadGaps(ByteReader& data) {
    for (int kind = 0; kind < kGapKinds; ++kind) {
      ASSIGN_OR_RETURN(symbol_bytes_[kind], Decompress(data.Sized()));
      symbols_[kind] = ByteReader(symbol_bytes_[kind]);
    }
    low_bits_ = ByteReader(data.Sized());
    return absl::OkStatus();
  }

  absl::Status Decode(const pb::Block& block, const Layout& layout, uint64_t unit,
                      ByteReader tokens, std::vector<BlockEvents::Event>& events) {
    limit_ = static_cast<uint64_t>(block.end_ns() - block.start_ns()) / unit;
    const auto instant = [&](uint64_t time) {
      return block.start_ns() + static_cast<int64_t>(time * unit);
    };
    std::vector<size_t> open;
    uint64_t cursor = 0;
    events.reserve(block.events());
    while (!tokens.AtEnd() && ok_) {
      const uint64_t token = tokens.Varint();
      if (token == kRestart && open.empty()) {
        cursor = 0;
      } else if (token == kClose && !open.empty()) {
        BlockEvents::Event& span = events[open.back()];
        open.pop_back();
        cursor = After(cursor, kToSpanEnd, span.shape, true);
        span.duration_ns = instant(cursor) - span.start_ns;
      } else if (token > kRestart && token / 2 - 1 < layout.shapes.size() &&
                 events.size() < block.events()) {
        const auto shape = static_cast<uint32_t>(token / 2 - 1);
        cursor = After(cursor, layout.shapes[shape].gap_kind, shape, false);
        events.push_back({instant(cursor), 0, shape});
        if (token % 2 == 1) {
          events.back().duration_ns =
              instant(After(cursor, kToSpanEnd, shape, true)) - instant(cursor);
        } else if (layout.shapes[shape].has_duration) {
          open.push_back(events.size() - 1);
        }
      } else {
        ok_ = false;
      }
    }
    for (const ByteReader& symbols : symbols_) ok_ = ok_ && symbols.ok();
    if (!ok_ || !tokens.ok() || !low_bits_.ok() || !open.empty() ||
        events.size() != block.events()) {
      return Malformed("times");
    }
    return absl::OkStatus();
  }

 private:
  // The time one gap after `cursor`.
  uint64_t After(uint64_t cursor, GapKind kind, uint32_t shape, bool end) {
    uint8_t symbol = symbols_[kind].Byte();
    if (kind != kToOther) {
      symbol += predictor_.Predict(shape, end);
      predictor_.Observe(symbol);
    }
    const int bits = LowBitsOfSymbol(symbol);
    uint64_t low = TakeBits(std::min(bits, 32));
    if (bits > 32) low |= TakeBits(bits - 32) << 32;
    const uint64_t gap = GapOfSymbol(symbol, low);
    if (gap <= limit_ - cursor) return cursor + gap;
    ok_ = false;
    return cursor;
  }

  uint64_t TakeBits(int count) {
    for (; pending_count_ < count; pending_count_ += 8) {
      pending_ |= uint64_t{low_bits_.Byte()} << pending_count_;
    }
    const uint64_t value = pending_ & ((uint64_t{1} << count) - 1);
    pending_ >>= count;
    pending_count_ -= count;
    return value;
  }

  GapPredictor predictor_;
  std::array<std::string, kGapKinds> symbol_bytes_;
  std::array<ByteReader, kGapKinds> symbols_;
  ByteReader low_bits_;
  uint64_t pending_ = 0;
  int pending_count_ = 0;
  uint64_t limit_ = 0;
  bool ok_ = true;
};

absl::Status ReadShapes(const pb::Block& block, Dictionary& dictionary, ByteReader& head,
                        std::vector<BlockEvents::Shape>& shapes) {
  const size_t count = head.Count();
  if (count > kMaxBlockEvents) return Malformed("shapes");
  uint32_t index = 0;
  for (size_t i = 0; i < count; ++i) {
    const uint64_t chunk = head.Varint();
    index = static_cast<uint32_t>(AddDifference(index, head.Varint()));
    if (chunk >= static_cast<uint64_t>(block.chunks_size())) return Malformed("shapes");
    const ShapeRef ref = {block.chunks(static_cast<int>(chunk)), index};
    ASSIGN_OR_RETURN(const pb::Shape* shape, dictionary.Find(ref));
    shapes.push_back({ref, shape});
  }
  return absl::OkStatus();
}

absl::Status DecodeColumns(const Layout& layout, std::span<const uint32_t> references,
                           std::span<ByteReader> columns, BlockEvents& block) {
  ValueHistory history(layout);
  for (const BlockEvents::Event& event : block.events) {
    const Layout::Shape& shape = layout.shapes[event.shape];
    if (block.values.size() > kMaxBlockValues) return Malformed("values");
    for (uint32_t slot = shape.first_slot; slot < shape.end_slot; ++slot) {
      const uint32_t column = layout.column_of_slot[slot];
      const Value value = AddDifference(history.At(history.Locate(slot, references[column])),
                                        columns[column].Varint());
      if (!columns[column].ok() || (IsText(value) && TextIndex(value) >= block.texts.size())) {
        return Malformed("values");
      }
      history.Observe(slot, value);
      block.values.push_back(value);
    }
  }
  return absl::OkStatus();
}

}  // namespace

std::vector<uint32_t> BlockEvents::Widths() const {
  std::vector<uint32_t> widths(shapes.size());
  for (size_t at = 0; at < shapes.size(); ++at) {
    for (const pb::Field& field : shapes[at].shape->fields()) widths[at] += field.json().empty();
  }
  return widths;
}

absl::Status CheckBlock(const pb::Block& block) {
  if (block.data().empty() || Hash(block.data()) != block.checksum()) {
    return absl::DataLossError("a block does not match its checksum");
  }
  if (const auto version = static_cast<uint8_t>(block.data()[0]); version != kBlockVersion) {
    return Error(Code::kUnimplemented, "a block has format {}, and this release reads format {}",
                 version, kBlockVersion);
  }
  if (block.events() == 0 || block.events() > kMaxBlockEvents || block.gpu() < 0 ||
      block.start_ns() < -kTimeLimit || block.end_ns() < block.start_ns() ||
      block.end_ns() > kTimeLimit) {
    return Malformed("stated times and counts");
  }
  return absl::OkStatus();
}

absl::StatusOr<BlockEvents> DecodeBlock(const pb::Block& block, Dictionary& dictionary) {
  RETURN_IF_ERROR(CheckBlock(block));
  ByteReader data(std::string_view(block.data()).substr(1));
  ASSIGN_OR_RETURN(const std::string structure, Decompress(data.Sized()));
  TimeDecoder times;
  RETURN_IF_ERROR(times.ReadGaps(data));

  BlockEvents events;
  ByteReader head(structure);
  const uint64_t unit = head.Varint();
  RETURN_IF_ERROR(ReadShapes(block, dictionary, head, events.shapes));
  const size_t texts = head.Count();
  size_t fields = 0;
  for (const BlockEvents::Shape& entry : events.shapes) fields += entry.shape->fields_size();
  if (texts > kMaxBlockValues || fields > kMaxBlockValues) return Malformed("texts and fields");
  for (size_t left = texts; left > 0; --left) events.texts.emplace_back(head.Sized());
  const Layout layout(events.shapes);
  const uint64_t token_bytes = head.Varint();
  std::vector<uint32_t> references;
  std::vector<uint64_t> column_bytes;
  for (uint32_t column = 0; column < layout.columns; ++column) {
    const uint64_t reference = head.Varint();
    if (reference >= kLastOfColumn + layout.columns) return Malformed("columns");
    references.push_back(static_cast<uint32_t>(reference));
    column_bytes.push_back(head.Varint());
  }
  const ByteReader tokens(head.Raw(token_bytes));
  std::vector<ByteReader> columns;
  columns.reserve(column_bytes.size());
  for (const uint64_t bytes : column_bytes) columns.emplace_back(head.Raw(bytes));
  if (!data.ok() || !head.ok() || unit == 0) return Malformed("sections");

  RETURN_IF_ERROR(times.Decode(block, layout, unit, tokens, events.events));
  RETURN_IF_ERROR(DecodeColumns(layout, references, columns, events));
  return events;
}

}  // namespace steptrace
