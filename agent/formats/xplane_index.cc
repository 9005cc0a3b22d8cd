#include "agent/formats/xplane_index.h"

#include <bit>
#include <cmath>

#include "trace/status.h"
#include "trace/text.h"

namespace steptrace::xplane {
namespace {

// Field numbers, from XLA's xplane.proto.
enum SpaceField : uint8_t { kHostNames = 4 };
enum PlaneField : uint8_t {
  kPlaneName = 2,
  kEventMetadata = 4,
  kStatMetadata = 5,
  kPlaneStats = 6
};
enum LineField : uint8_t {
  kLineId = 1,
  kLineName = 2,
  kLineStart = 3,
  kDisplayId = 10,
  kLineDisplayName = 11
};
enum MetadataField : uint8_t { kName = 2, kDisplayName = 4, kStats = 5 };

Plane::Line ReadLine(WireStream& wire, uint64_t size) {
  Plane::Line line;
  wire.ForEach(size, [&](const WireField& field) {
    if (field.number == kLineId || field.number == kDisplayId)
      line.id = static_cast<int64_t>(field.value);
    if (field.number == kLineStart) line.start_ns = static_cast<int64_t>(field.value);
    if (field.number == kLineName || field.number == kLineDisplayName)
      line.name = ValidUtf8(wire.Take(field));
  });
  return line;
}

// Counts what the index holds, so that a file cannot make it take any amount of memory.
class Allowance {
 public:
  explicit Allowance(WireStream& wire) : wire_(wire) {}

  void Spend(uint64_t bytes) {
    if ((spent_ += bytes) > kMost)
      wire_.Note(absl::ResourceExhaustedError("its lines and names pass the limit of 2 GiB"));
  }

 private:
  static constexpr uint64_t kMost = uint64_t{2} << 30;

  WireStream& wire_;
  uint64_t spent_ = 0;
};

// An entry of either map has its key in field 1, and a message with a name in field 2.
std::pair<uint64_t, Plane::EventKind> ReadEntry(WireStream& wire, uint64_t size,
                                                Allowance& allowance) {
  uint64_t id = 0;
  Plane::EventKind kind;
  wire.ForEach(size, [&](const WireField& part) {
    if (part.number == 1) id = part.value;
    if (part.number != 2 || !part.has_bytes) return;
    wire.ForEach(part.value, [&](const WireField& field) {
      if (field.number == kStats) allowance.Spend(64);
      if (field.number == kName) kind.name = ValidUtf8(wire.Take(field));
      if (field.number == kDisplayName)
        kind.long_name = std::exchange(kind.name, ValidUtf8(wire.Take(field)));
      if (field.number == kStats) kind.stats.emplace_back(wire.Take(field));
    });
  });
  return {id, std::move(kind)};
}

Plane ReadPlane(WireStream& wire, uint64_t size, Allowance& allowance) {
  Plane plane;
  allowance.Spend(2000);
  wire.ForEach(size, [&](const WireField& field) {
    if (!field.has_bytes) return;
    allowance.Spend(field.number == kLines ? 2000 : 256);
    if (field.number == kPlaneName) plane.name = ValidUtf8(wire.Take(field));
    if (field.number == kLines) plane.lines.push_back(ReadLine(wire, field.value));
    if (field.number == kPlaneStats) plane.stats.emplace_back(wire.Take(field));
    if (field.number == kEventMetadata)
      plane.event_kinds.insert(ReadEntry(wire, field.value, allowance));
    if (field.number == kStatMetadata) {
      auto [id, entry] = ReadEntry(wire, field.value, allowance);
      plane.stat_names[id] = std::move(entry.name);
    }
  });
  return plane;
}

}  // namespace

bool Stat::Parse(std::string_view message) {
  *this = {};
  return ForEachField(message, [this](const WireField& field) {
    if (field.number == 1) {
      key = field.value;
    } else {
      value = field;
    }
  });
}

const std::string& Plane::StatName(uint64_t id) const {
  static const std::string unknown = "unknown";
  const auto found = stat_names.find(id);
  return found == stat_names.end() ? unknown : found->second;
}

std::string Plane::Json(const Stat& stat) const {
  const uint64_t bits = stat.value.value;
  switch (stat.value.number) {
    case Stat::kNone:
      return "null";
    case Stat::kDouble:
      return JsonNumber(std::bit_cast<double>(bits));
    case Stat::kUnsigned:
      return std::to_string(bits);
    case Stat::kSigned:
      return std::to_string(static_cast<int64_t>(bits));
    case Stat::kText:
      return JsonString(ValidUtf8(stat.value.bytes));
    case Stat::kReference:
      return JsonString(StatName(bits));
    default:
      return fmt::format("\"<{} bytes>\"", stat.value.bytes.size());
  }
}

std::string Plane::FindStat(std::string_view key) const {
  for (const std::string& serialized : stats) {
    if (Stat stat; stat.Parse(serialized) && StatName(stat.key) == key) return Json(stat);
  }
  return "";
}

absl::StatusOr<Index> ReadIndex(InputWindow& input) {
  Index index;
  WireStream wire(input);
  Allowance allowance(wire);
  wire.ForEach(std::nullopt, [&](const WireField& field) {
    if (field.number == kPlanes && field.has_bytes)
      index.planes.push_back(ReadPlane(wire, field.value, allowance));
    if (field.number == kHostNames && index.host.empty()) index.host = ValidUtf8(wire.Take(field));
  });
  RETURN_IF_ERROR(wire.status());
  return index;
}

}  // namespace steptrace::xplane
