#include "trace/dictionary.h"

#include <algorithm>

#include "trace/bounded_parse.h"
#include "trace/compression.h"
#include "trace/status.h"
#include "trace/varint.h"

namespace steptrace {
namespace {

// Before compression. A chunk closes with the shape that takes it past this.
constexpr size_t kChunkBytes = size_t{512} << 10;
// Field 1 of ShapeList, length-delimited. Writing it by hand saves a copy of every shape.
constexpr uint8_t kShapeTag = (pb::ShapeList::kShapesFieldNumber << 3) | 2;

}  // namespace

PackedShapes PackShapes(std::span<const pb::Shape* const> shapes) {
  PackedShapes packed;
  std::string serialized;
  while (packed.refs.size() < shapes.size()) {
    ByteWriter list;
    uint32_t count = 0;
    while (packed.refs.size() + count < shapes.size() && list.bytes().size() < kChunkBytes) {
      shapes[packed.refs.size() + count++]->SerializeToString(&serialized);
      list.Byte(kShapeTag);
      list.Sized(serialized);
    }
    pb::Chunk& chunk = packed.chunks.emplace_back();
    chunk.set_data(Compress(list.bytes()));
    chunk.set_hash(Hash(chunk.data()));
    for (uint32_t index = 0; index < count; ++index) packed.refs.push_back({chunk.hash(), index});
  }
  return packed;
}

absl::StatusOr<const pb::ShapeList*> Dictionary::Open(uint64_t chunk) {
  if (const auto found = chunks_.find(chunk); found != chunks_.end()) return &found->second;
  ASSIGN_OR_RETURN(const std::string data, fetch_(chunk));
  const absl::StatusOr<std::string> bytes = Decompress(data);
  pb::ShapeList list;
  const auto is_too_wide = [](const pb::Shape& shape) {
    return static_cast<size_t>(shape.fields_size()) > kMaxFields;
  };
  if (Hash(data) != chunk || !bytes.ok() || !ParseBounded(*bytes, kMostParts, list) ||
      std::any_of(list.shapes().begin(), list.shapes().end(), is_too_wide)) {
    return Error(Code::kDataLoss, "dictionary chunk {:016x} is damaged", chunk);
  }
  return &chunks_.emplace(chunk, std::move(list)).first->second;
}

absl::StatusOr<const pb::Shape*> Dictionary::Find(ShapeRef ref) {
  ASSIGN_OR_RETURN(const pb::ShapeList* const list, Open(ref.chunk));
  if (ref.index >= static_cast<uint32_t>(list->shapes_size())) {
    return Error(Code::kDataLoss, "dictionary chunk {:016x} has no shape {}", ref.chunk, ref.index);
  }
  return &list->shapes(static_cast<int>(ref.index));
}

uint32_t ListChunk(uint64_t hash, google::protobuf::RepeatedField<uint64_t>& chunks) {
  const auto position = std::find(chunks.begin(), chunks.end(), hash) - chunks.begin();
  if (position == chunks.size()) chunks.Add(hash);
  return static_cast<uint32_t>(position);
}

}  // namespace steptrace
