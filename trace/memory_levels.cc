#include "trace/memory_levels.h"

#include <algorithm>

#include "trace/host_spans.h"
#include "trace/sorting.h"

namespace steptrace {
namespace {

constexpr int64_t kMostBytes = int64_t{1} << 50;
constexpr size_t kMaxHolders = 100;

bool Before(const Row* a, const Row* b) {
  return a->start_ns != b->start_ns ? a->start_ns < b->start_ns : a->values < b->values;
}

struct Allocation {
  const Row* row;
  int64_t bytes;
  std::string owner;
};

std::vector<Allocation> Replay(const EventTable& table, int32_t device, const Row& peak) {
  std::vector<const Row*> changes;
  table.ForEach(
      [](pb::Role role) { return role == pb::ROLE_MEMORY_SAMPLE || role == pb::ROLE_ALLOCATION; },
      [&](const Row& row) {
        if (row.start_ns <= peak.start_ns && DeviceOf(table.shape(row.shape)) == device)
          changes.push_back(&row);
      });
  SortRuns(changes.begin(), changes.end(), Before);
  absl::flat_hash_map<int64_t, std::pair<const Row*, int64_t>> alive;
  for (const Row* row : changes) {
    const std::optional<int64_t> address = table.Integer(*row, pb::MEANING_ADDRESS);
    if (!address) continue;
    std::optional<int64_t> bytes = table.Integer(*row, pb::MEANING_CHANGE_BYTES);
    if (!bytes) bytes = table.Integer(*row, pb::MEANING_TAKEN_BYTES);
    const bool taken = bytes > 0 && bytes < kMostBytes;
    // In the peak's own instant, a level that is kept apart from its allocations is highest after
    // all that are made and before any is freed.
    if (Before(&peak, row) && !(taken && table.role(row->shape) == pb::ROLE_ALLOCATION)) continue;
    if (taken) {
      alive[*address] = {row, *bytes};
    } else {
      alive.erase(*address);
    }
  }
  std::vector<Allocation> allocations;
  for (const auto& [address, made] : alive) {
    const bool named = table.role(made.first->shape) == pb::ROLE_ALLOCATION;
    std::string owner =
        named ? table.shape(made.first->shape).name() : table.Text(*made.first, pb::MEANING_OWNER);
    allocations.push_back({made.first, made.second, owner == "(null)" ? "" : std::move(owner)});
  }
  return allocations;
}

// An allocation with no owner is given the outermost op on its thread that is of the same category
// as the innermost: the layer's op, and not the `empty` that it called or an annotation around it.
void NameByOps(const EventTable& table, std::vector<Allocation>& allocations) {
  std::ranges::sort(allocations, Before, &Allocation::row);
  for (const auto& lanes : LanesByTrack(table, IsHostOp)) {
    const pb::Shape& track = table.shape(lanes[0]->shapes[0]);
    LaneMerger rows(lanes);
    const Row* next = rows.Next();
    std::vector<const Row*> open;
    for (Allocation& allocation : allocations) {
      const pb::Shape& shape = table.shape(allocation.row->shape);
      if (!allocation.owner.empty() || shape.thread() != track.thread() ||
          shape.process() != track.process())
        continue;
      const int64_t time = allocation.row->start_ns;
      for (; next != nullptr && next->start_ns <= time; next = rows.Next()) {
        if (next->interval().end >= time) open.push_back(next);
      }
      std::erase_if(open, [&](const Row* op) {
        return op->interval().end < time || !IsHostOp(table.role(op->shape));
      });
      const auto outermost = std::ranges::find_if(open, [&](const Row* op) {
        return table.shape(op->shape).category() == table.shape(open.back()->shape).category();
      });
      if (outermost != open.end()) allocation.owner = table.shape((*outermost)->shape).name();
    }
  }
}

}  // namespace

MemoryLevels ReadMemoryLevels(const EventTable& table, pb::Meaning kind) {
  struct Source {
    std::optional<uint32_t> field;
    std::optional<uint32_t> more;
    int64_t* level = nullptr;
    std::vector<MemoryLevel>* samples = nullptr;
  };
  MemoryLevels devices;
  std::map<std::pair<int32_t, std::string>, int64_t> allocators;
  std::vector<Source> sources(table.shape_count());
  for (ShapeId id = 0; id < table.shape_count(); ++id) {
    const pb::Shape& shape = table.shape(id);
    if (shape.role() != pb::ROLE_MEMORY_SAMPLE) continue;
    sources[id] = {table.FindField(id, kind), table.FindField(id, pb::MEANING_MORE_ALLOCATED_BYTES),
                   &allocators[{DeviceOf(shape), shape.stream()}], &devices[DeviceOf(shape)]};
  }
  const auto read = [&](const Row& row, uint32_t field) {
    const int64_t bytes = table.Integer(row, field).value_or(-1);
    return bytes >= 0 && bytes < kMostBytes ? bytes : -kMostBytes;
  };
  table.ForEach(pb::ROLE_MEMORY_SAMPLE, [&](const Row& row) {
    const Source& source = sources[row.shape];
    if (!source.field) return;
    const int64_t bytes = read(row, *source.field) + (source.more ? read(row, *source.more) : 0);
    if (bytes >= 0) source.samples->push_back({row.start_ns, bytes, &row});
  });
  for (auto& [device, samples] : devices) {
    SortRuns(samples.begin(), samples.end(), [](const MemoryLevel& a, const MemoryLevel& b) {
      return a.time_ns != b.time_ns ? a.time_ns < b.time_ns : Before(a.sample, b.sample);
    });
    int64_t total = 0;
    for (MemoryLevel& sample : samples) {
      total += sample.bytes - std::exchange(*sources[sample.sample->shape].level, sample.bytes);
      sample.bytes = total;
    }
  }
  return devices;
}

pb::Peak AliveAt(const EventTable& table, int32_t device, const MemoryLevel& peak) {
  std::vector<Allocation> allocations = Replay(table, device, *peak.sample);
  NameByOps(table, allocations);
  std::map<std::string, pb::Holder> holders;
  for (const Allocation& allocation : allocations) {
    pb::Holder& holder = holders[allocation.owner];
    holder.set_name(allocation.owner.empty() ? "(outside any op)" : allocation.owner);
    holder.set_bytes(holder.bytes() + allocation.bytes);
    holder.set_count(holder.count() + 1);
  }
  std::vector<pb::Holder*> largest;
  largest.reserve(holders.size());
  for (auto& holder : holders) largest.push_back(&holder.second);
  std::ranges::stable_sort(largest, std::greater(), &pb::Holder::bytes);
  largest.resize(std::min(largest.size(), kMaxHolders));
  pb::Peak result;
  result.set_bytes(peak.bytes);
  result.set_other_bytes(peak.bytes);
  for (pb::Holder* holder : largest) {
    result.set_other_bytes(std::max<int64_t>(result.other_bytes() - holder->bytes(), 0));
    result.add_holders()->Swap(holder);
  }
  return result;
}

}  // namespace steptrace
