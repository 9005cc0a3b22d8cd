#include "trace/dictionary.h"

#include <algorithm>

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

absl::StatusOr<const pb::Shape*> Dictionary::Find(ShapeRef ref) {
  auto found = chunks_.find(ref.chunk);
  if (found == chunks_.end()) {
    ASSIGN_OR_RETURN(const std::string data, fetch_(ref.chunk));
    const absl::StatusOr<std::string> bytes = Decompress(data);
    pb::ShapeList list;
    if (Hash(data) != ref.chunk || !bytes.ok() || !list.ParseFromString(*bytes)) {
      return Error(Code::kDataLoss, "dictionary chunk {:016x} is damaged", ref.chunk);
    }
    found = chunks_.emplace(ref.chunk, std::move(list)).first;
  }
  if (ref.index >= static_cast<uint32_t>(found->second.shapes_size())) {
    return Error(Code::kDataLoss, "dictionary chunk {:016x} has no shape {}", ref.chunk, ref.index);
  }
  return &found->second.shapes(static_cast<int>(ref.index));
}

uint32_t ListChunk(uint64_t hash, google::protobuf::RepeatedField<uint64_t>& chunks) {
  const auto position = std::find(chunks.begin(), chunks.end(), hash) - chunks.begin();
  if (position == chunks.size()) chunks.Add(hash);
  return static_cast<uint32_t>(position);
}

}  // namespace steptrace
