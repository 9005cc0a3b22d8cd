#include "trace/block_model.h"

#include <string_view>
#include <tuple>

#include "absl/container/flat_hash_map.h"

namespace steptrace::block_model {
namespace {

// Numbers keys in the order of their first appearance.
template <typename Key>
uint32_t Number(absl::flat_hash_map<Key, uint32_t>& numbers, const Key& key) {
  return numbers.try_emplace(key, static_cast<uint32_t>(numbers.size())).first->second;
}

GapKind GapKindOf(const pb::Shape& shape) {
  if (shape.has_duration()) return kToSpanStart;
  const std::string& phase = shape.phase();
  return phase == "s" || phase == "t" || phase == "f" || phase == "M" ? kToOther : kToInstant;
}

// The history's cells are the two constants, then the columns, the keys and the slots.
constexpr uint32_t kFirstColumnCell = 2;

}  // namespace

Layout::Layout(std::span<const BlockEvents::Shape> block_shapes) {
  using Pair = std::pair<std::string_view, std::string_view>;
  absl::flat_hash_map<Pair, uint32_t> tracks;
  absl::flat_hash_map<Pair, uint32_t> kinds;
  absl::flat_hash_map<std::string_view, uint32_t> keys;
  absl::flat_hash_map<std::pair<uint32_t, uint32_t>, uint32_t> column_numbers;
  for (const BlockEvents::Shape& entry : block_shapes) {
    const pb::Shape& shape = *entry.shape;
    const uint32_t kind = Number(kinds, {shape.phase(), shape.category()});
    const auto first_slot = static_cast<uint32_t>(column_of_slot.size());
    for (const pb::Field& field : shape.fields()) {
      if (!field.json().empty()) continue;
      key_of_slot.push_back(Number(keys, {field.key()}));
      column_of_slot.push_back(Number(column_numbers, {kind, key_of_slot.back()}));
    }
    shapes.push_back({Number(tracks, {shape.process(), shape.thread()}), shape.has_duration(),
                      GapKindOf(shape), first_slot, static_cast<uint32_t>(column_of_slot.size())});
  }
  columns = static_cast<uint32_t>(column_numbers.size());
}

ValueHistory::ValueHistory(const Layout& layout) {
  // There are no more keys than columns.
  const uint32_t first_key_cell = kFirstColumnCell + layout.columns;
  const uint32_t first_slot_cell = first_key_cell + layout.columns;
  for (uint32_t slot = 0; slot < layout.column_of_slot.size(); ++slot) {
    cells_of_slot_.push_back({first_slot_cell + slot, first_key_cell + layout.key_of_slot[slot],
                              kFirstColumnCell + layout.column_of_slot[slot]});
  }
  cells_.resize(first_slot_cell + cells_of_slot_.size());
  cells_[kFirstTextValue] = kFirstText;
}

uint32_t ValueHistory::Locate(uint32_t slot, uint32_t reference) const {
  if (reference >= kLastOfColumn) return kFirstColumnCell + reference - kLastOfColumn;
  if (reference == kLastOfShape) return cells_of_slot_[slot].shape;
  if (reference == kLastOfKey) return cells_of_slot_[slot].key;
  return reference;
}

}  // namespace steptrace::block_model
