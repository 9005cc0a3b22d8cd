// Shapes, packed into immutable chunks that are named by their content.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "absl/status/statusor.h"
#include "trace/vocabulary.h"

namespace steptrace {

// Where a stored shape is.
struct ShapeRef {
  uint64_t chunk;
  uint32_t index;

  bool operator==(const ShapeRef&) const = default;
};

struct PackedShapes {
  std::vector<pb::Chunk> chunks;
  // Parallel to the shapes that were packed.
  std::vector<ShapeRef> refs;
};

PackedShapes PackShapes(std::span<const pb::Shape* const> shapes);

// Reads shapes, opening each chunk once. Not thread-safe.
class Dictionary {
 public:
  // Gives the `data` of the chunk with that hash.
  using Fetch = std::function<absl::StatusOr<std::string>(uint64_t hash)>;

  explicit Dictionary(Fetch fetch) : fetch_(std::move(fetch)) {}

  // What these give lives as long as the dictionary.
  absl::StatusOr<const pb::ShapeList*> Open(uint64_t chunk);
  absl::StatusOr<const pb::Shape*> Find(ShapeRef ref);

 private:
  Fetch fetch_;
  absl::node_hash_map<uint64_t, pb::ShapeList> chunks_;
};

// The position of `hash` in a record's list of chunks, to which it is added if need be.
uint32_t ListChunk(uint64_t hash, google::protobuf::RepeatedField<uint64_t>& chunks);

}  // namespace steptrace
