// What a block's encoder and decoder must predict alike. Only they include this.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <span>
#include <vector>

#include "trace/block_codec.h"

namespace steptrace::block_model {

// The structure of a block is a list of tokens, which repeats from step to step.
//
// Ends the innermost open span.
inline constexpr uint64_t kClose = 0;
// Goes back to the block's start, for the next track.
inline constexpr uint64_t kRestart = 1;
// Begins an event. A span that outlasts the one around it is `loose`: its duration follows at once.
inline uint64_t BeginToken(uint32_t shape, bool loose) { return 2 + 2 * uint64_t{shape} + loose; }

// Each begin and close comes a gap after the one before. Gaps are filed by what they lead to,
// because the kinds differ in how noisy they are.
enum GapKind : uint8_t { kToSpanStart, kToSpanEnd, kToInstant, kToOther, kGapKinds };

// A gap is split into a symbol, which gives its size to within a quarter and is worth predicting,
// and low bits, which are noise and are stored as they are.
inline int LowBitsOfGap(uint64_t gap) { return std::max(std::bit_width(gap), 3) - 3; }
inline uint8_t SymbolOfGap(uint64_t gap) {
  const int bits = LowBitsOfGap(gap);
  return static_cast<uint8_t>(uint64_t{4} * bits + (gap >> bits));
}
inline int LowBitsOfSymbol(uint8_t symbol) { return std::max(symbol / 4, 1) - 1; }
inline uint64_t GapOfSymbol(uint8_t symbol, uint64_t low_bits) {
  const int bits = LowBitsOfSymbol(symbol);
  return (uint64_t{symbol - 4U * bits} << bits) | low_bits;
}

// Predicts a gap's symbol as the running mean of earlier ones between the same boundaries.
class GapPredictor {
 public:
  // Moves on to the gap that leads to a start or an end of `shape`.
  uint8_t Predict(uint32_t shape, bool end) {
    // The history holds the last three boundaries.
    history_ = (history_ << 21) | ((2 * uint64_t{shape} + end + 1) & 0x1FFFFF);
    near_ = &means_[Slot(history_ << 22)];
    far_ = &means_[Slot(history_ << 1)];
    return static_cast<uint8_t>(((*far_ != 0 ? *far_ : *near_) + kOne / 2) / kOne);
  }
  void Observe(uint8_t symbol) {
    for (uint16_t* mean : {near_, far_}) {
      // The lowest bit marks a mean as seen.
      *mean =
          static_cast<uint16_t>((*mean == 0 ? symbol * kOne : (7 * *mean + symbol * kOne) / 8) | 1);
    }
  }

 private:
  static constexpr int kOne = 128;
  static constexpr int kSlotBits = 14;
  static size_t Slot(uint64_t context) {
    return ((context ^ (context >> 32)) * 0x9E3779B97F4A7C15U) >> (64 - kSlotBits);
  }

  std::array<uint16_t, size_t{1} << kSlotBits> means_{};
  uint64_t history_ = 0;
  uint16_t* near_ = nullptr;
  uint16_t* far_ = nullptr;
};

// What coding needs to know of a block's shapes. A column holds one key of one phase and category.
struct Layout {
  struct Shape {
    uint32_t track;
    bool has_duration;
    GapKind gap_kind;
    // Its changing fields are the slots from `first_slot` to before `end_slot`.
    uint32_t first_slot;
    uint32_t end_slot;
  };

  explicit Layout(std::span<const BlockEvents::Shape> block_shapes);

  std::vector<Shape> shapes;
  std::vector<uint32_t> column_of_slot;
  std::vector<uint32_t> key_of_slot;
  uint32_t columns = 0;
};

// A value is stored as its difference from a reference, which the encoder picks for each column.
// A flow's id, for one, is the last correlation id, and so costs nothing.
enum Reference : uint32_t {
  kZero,
  kFirstTextValue,
  // The same field in the last event of the same shape.
  kLastOfShape,
  // The last value of the same key, in any column.
  kLastOfKey,
  // From here on, the last value of column 0, 1, and so on.
  kLastOfColumn,
};

// The values that references point to.
class ValueHistory {
 public:
  explicit ValueHistory(const Layout& layout);

  // Where a slot's reference is. It stays there for the life of the history.
  uint32_t Locate(uint32_t slot, uint32_t reference) const;
  Value At(uint32_t location) const { return cells_[location]; }
  void Observe(uint32_t slot, Value value) {
    const Cells& cells = cells_of_slot_[slot];
    cells_[cells.shape] = cells_[cells.key] = cells_[cells.column] = value;
  }

 private:
  struct Cells {
    uint32_t shape, key, column;
  };
  std::vector<Cells> cells_of_slot_;
  std::vector<Value> cells_;
};

}  // namespace steptrace::block_model
