#include "trace/block_packer.h"

#include <algorithm>
#include <limits>
#include <map>

#include "trace/block_codec.h"
#include "trace/parallel.h"
#include "trace/sorting.h"

namespace steptrace {
namespace {

constexpr size_t kMaxBlockBytes = size_t{448} << 10;
constexpr size_t kMaxBlockTextBytes = size_t{32} << 20;
constexpr uint32_t kUnused = std::numeric_limits<uint32_t>::max();

// Its lanes.
using Track = std::vector<const Rows*>;

// The events of one device that start within some times.
struct Slice {
  int32_t device;
  const std::vector<Track>* tracks;
  Interval starts;
};

// A GPU has its work, and the flows and annotations drawn on the same tracks. The host has the
// rest.
std::map<int32_t, std::vector<Track>> TracksByDevice(const EventTable& table) {
  using TrackKey = std::pair<std::string_view, std::string_view>;
  const auto key_of = [&](const Lane& lane) {
    const pb::Shape& shape = table.shape(lane.shapes.front());
    return TrackKey(shape.process(), shape.thread());
  };
  const auto first_with = [&](const Lane& lane, auto wanted) -> const pb::Shape* {
    for (const ShapeId id : lane.shapes) {
      if (wanted(table.role(id))) return &table.shape(id);
    }
    return nullptr;
  };
  absl::flat_hash_map<TrackKey, int32_t> gpu_of_track;
  for (const Lane& lane : table.lanes()) {
    if (const pb::Shape* work = first_with(lane, IsWork)) gpu_of_track[key_of(lane)] = work->gpu();
  }
  std::map<std::pair<int32_t, TrackKey>, Track> tracks;
  for (const Lane& lane : table.lanes()) {
    if (lane.rows.empty() || table.shape(lane.shapes.front()).derived()) continue;
    int32_t device = kHost;
    if (const pb::Shape* work = first_with(lane, IsWork)) {
      device = work->gpu();
    } else if (!first_with(lane, [](pb::Role role) { return role != pb::ROLE_OTHER; }) &&
               gpu_of_track.contains(key_of(lane))) {
      device = gpu_of_track[key_of(lane)];
    }
    tracks[{device, key_of(lane)}].push_back(&lane.rows);
  }
  std::map<int32_t, std::vector<Track>> devices;
  for (auto& [key, track] : tracks) {
    // Where a span and an instant tie, merging keeps this order.
    std::stable_partition(track.begin(), track.end(), [&](const Rows* lane) {
      return table.shape(lane->front().shape).has_duration();
    });
    devices[key.first].push_back(std::move(track));
  }
  return devices;
}

// The times that divide a device's events into even blocks, judged from a sample. The last lies
// past all events.
std::vector<int64_t> BlockEnds(const std::vector<Track>& tracks, size_t events_per_block) {
  const auto stride = static_cast<ptrdiff_t>(events_per_block / 256 + 1);
  std::vector<int64_t> sample;
  size_t events = 0;
  ptrdiff_t at = 0;
  for (const Track& track : tracks) {
    for (const Rows* lane : track) {
      const ptrdiff_t size = std::ssize(*lane);
      for (; at < size; at += stride) sample.push_back((*lane)[at].start_ns);
      at -= size;
      events += size;
    }
  }
  std::ranges::sort(sample);
  const size_t blocks = (events + events_per_block - 1) / events_per_block;
  std::vector<int64_t> ends;
  for (size_t block = 1; block < blocks; ++block)
    ends.push_back(sample[block * sample.size() / blocks]);
  ends.push_back(std::numeric_limits<int64_t>::max());
  return ends;
}

class BlockPacker {
 public:
  BlockPacker(const EventTable& table, std::span<const ShapeRef> refs)
      : table_(table),
        refs_(refs),
        shapes_(table.shape_count()),
        local_texts_(table.text_count(), kUnused) {
    for (ShapeId id = 0; id < shapes_.size(); ++id) {
      shapes_[id].first_changing = static_cast<uint32_t>(changing_.size());
      for (uint32_t field = 0; field < table.Width(id); ++field) {
        if (!table.Constant(id, field)) changing_.push_back(field);
      }
      shapes_[id].end_changing = static_cast<uint32_t>(changing_.size());
    }
  }

  void Pack(const Slice& slice) {
    rows_.clear();
    for (const Track& track : *slice.tracks) TakeRows(track, slice.starts);
    if (!rows_.empty()) Encode(slice.device, rows_);
  }

  std::vector<pb::Block> TakeBlocks() { return std::exchange(blocks_, {}); }

 private:
  struct ShapeState {
    uint32_t local = kUnused;
    uint32_t first_changing = 0;
    uint32_t end_changing = 0;
  };

  // Appends those of the track's events, in time order.
  void TakeRows(const Track& track, Interval starts) {
    const auto first = std::ssize(rows_);
    for (const Rows* lane : track) {
      rows_.insert(rows_.end(), std::ranges::lower_bound(*lane, starts.start, {}, &Row::start_ns),
                   std::ranges::lower_bound(*lane, starts.end, {}, &Row::start_ns));
    }
    SortRuns(rows_.begin() + first, rows_.end(), StartsBefore());
  }

  void Encode(int32_t device, std::span<const Row> rows) {
    if (rows.size() <= kMaxBlockEvents && (Gather(rows) || rows.size() == 1)) {
      pb::Block block = EncodeBlock(events_);
      if (block.data().size() <= kMaxBlockBytes || rows.size() == 1) {
        if (device != kHost) block.set_gpu(device);
        blocks_.push_back(std::move(block));
        return;
      }
    }
    Encode(device, rows.first(rows.size() / 2));
    Encode(device, rows.subspan(rows.size() / 2));
  }

  // Fills `events_`, with shapes and texts numbered by their first use in it. Returns whether the
  // texts and values are few enough for one block.
  bool Gather(std::span<const Row> rows) {
    std::vector<ShapeId> used_shapes;
    std::vector<uint32_t> used_texts;
    events_.shapes.clear();
    events_.events.clear();
    events_.values.clear();
    events_.texts.clear();
    size_t text_bytes = 0;
    size_t fields = 0;
    const auto fits = [&] {
      return text_bytes <= kMaxBlockTextBytes &&
             std::max(fields, events_.values.size()) <= kMaxBlockValues;
    };
    for (const Row& row : rows) {
      ShapeState& shape = shapes_[row.shape];
      if (shape.local == kUnused) {
        shape.local = static_cast<uint32_t>(used_shapes.size());
        used_shapes.push_back(row.shape);
        fields += table_.shape(row.shape).fields_size();
        events_.shapes.push_back({refs_[row.shape], &table_.shape(row.shape)});
      }
      events_.events.push_back({row.start_ns, row.duration_ns, shape.local});
      table_.ReadValues(row, values_.data());
      for (uint32_t at = shape.first_changing; at < shape.end_changing; ++at) {
        Value value = values_[changing_[at]];
        if (IsText(value)) {
          uint32_t& local = local_texts_[TextIndex(value)];
          if (local == kUnused) {
            local = static_cast<uint32_t>(used_texts.size());
            used_texts.push_back(TextIndex(value));
            text_bytes += events_.texts.emplace_back(table_.text(value)).size();
          }
          value = TextValue(local);
        }
        events_.values.push_back(value);
      }
      if (!fits()) break;
    }
    for (const ShapeId id : used_shapes) shapes_[id].local = kUnused;
    for (const uint32_t index : used_texts) local_texts_[index] = kUnused;
    return fits();
  }

  const EventTable& table_;
  std::span<const ShapeRef> refs_;
  std::vector<ShapeState> shapes_;
  // For each shape, the indexes of its fields that change.
  std::vector<uint32_t> changing_;
  std::vector<uint32_t> local_texts_;
  std::vector<pb::Block> blocks_;

  // Reused from block to block.
  std::vector<Row> rows_;
  std::vector<Value> values_ = std::vector<Value>(kMaxFields);
  BlockEvents events_;
};

}  // namespace

PackedShapes PackTableShapes(EventTable& table) {
  std::vector<const pb::Shape*> shapes;
  for (ShapeId id = 0; id < table.shape_count(); ++id) {
    for (uint32_t field = 0; field < table.Width(id); ++field) {
      if (const std::optional<Value> value = table.Constant(id, field)) {
        table.shape(id).mutable_fields(static_cast<int>(field))->set_json(table.Json(*value));
      }
    }
    shapes.push_back(&table.shape(id));
  }
  return PackShapes(shapes);
}

std::vector<pb::Block> PackBlocks(const EventTable& table, std::span<const ShapeRef> refs,
                                  size_t events_per_block, size_t threads) {
  const std::map<int32_t, std::vector<Track>> devices = TracksByDevice(table);
  std::vector<Slice> slices;
  for (const auto& [device, tracks] : devices) {
    int64_t start_ns = std::numeric_limits<int64_t>::min();
    for (const int64_t end_ns : BlockEnds(tracks, events_per_block))
      slices.push_back({device, &tracks, {std::exchange(start_ns, end_ns), end_ns}});
  }
  using Packer = std::optional<BlockPacker>;
  std::vector<pb::Block> blocks;
  InOrder<Packer>(
      slices.size(), std::min<size_t>(threads, 1 + table.events() / events_per_block),
      [&](size_t slice, Packer& packer) {
        (packer ? *packer : packer.emplace(table, refs)).Pack(slices[slice]);
        return absl::OkStatus();
      },
      [&](Packer& packer) {
        for (pb::Block& block : packer->TakeBlocks()) {
          block.set_index(static_cast<uint32_t>(blocks.size()));
          blocks.push_back(std::move(block));
        }
        return absl::OkStatus();
      })
      .IgnoreError();
  return blocks;
}

}  // namespace steptrace
