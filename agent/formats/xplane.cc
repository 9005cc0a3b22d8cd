// Reads XLA's .xplane.pb into the events that its JSON form would have, and those that it leaves
// out.
#include <re2/re2.h>

#include "absl/container/flat_hash_set.h"
#include "agent/formats/chrome_trace.h"
#include "agent/formats/event_builder.h"
#include "agent/formats/shapes.h"
#include "agent/formats/xplane_index.h"
#include "trace/status.h"
#include "trace/text.h"

namespace steptrace {
namespace {

using xplane::Plane;
using xplane::Stat;

enum EventField : uint8_t { kKind = 1, kOffset = 2, kDuration = 3, kStats = 4, kOccurrences = 5 };

int64_t Nanoseconds(uint64_t picoseconds) {
  const auto value = static_cast<int64_t>(picoseconds);
  return value / 1000 + (value % 1000 >= 500);
}

// Reads the events of one plane.
class PlaneReader {
 public:
  PlaneReader(const Plane& plane, size_t number, EventTable& table)
      : plane_(plane), process_(std::to_string(number)), table_(table) {
    for (const auto& [id, name] : plane.stat_names) {
      if (IsPartOfShape(name)) fixed_stats_.insert(id);
    }
    if (!plane.lines.empty()) NameTrack("process_name", plane.name);
  }

  void StartLine(const Plane::Line& line) {
    line_ = &line;
    // Ids beyond 32 bits would be rounded by the programs that read an export.
    thread_ = std::to_string(static_cast<uint32_t>(line.id));
    known_.clear();
    NameTrack("thread_name", line.name);
  }

  // False if it is malformed.
  bool Add(std::string_view event) {
    uint64_t kind = 0;
    int64_t offset_ns = 0;
    int64_t duration_ns = 0;
    bool timed = true;
    bool sound = true;
    stats_.clear();
    const bool parsed = ForEachField(event, [&](const WireField& field) {
      if (field.number == kKind) kind = field.value;
      if (field.number == kOffset) offset_ns = Nanoseconds(field.value);
      if (field.number == kDuration) duration_ns = Nanoseconds(field.value);
      if (field.number == kOccurrences) timed = false;
      if (field.number == kStats && stats_.size() <= kMaxFields)
        sound &= stats_.emplace_back().Parse(field.bytes);
    });
    if (!parsed || !sound) return false;
    if (!timed || stats_.size() > kMaxFields / 2) {
      table_.AddDamage({.flaw = pb::FLAW_EVENT_UNTIMED, .touches_steps = false});
      return true;
    }
    key_.assign(1, kind);
    values_.clear();
    for (const Stat& stat : stats_) {
      key_.push_back(stat.key);
      if (fixed_stats_.contains(stat.key)) {
        key_.push_back(ValueOf(stat));
      } else {
        values_.push_back(ValueOf(stat));
      }
    }
    auto known = known_.find(key_);
    if (known == known_.end()) known = known_.emplace(key_, MakeShape(kind)).first;
    values_.append_range(known->second.values_of_kind);
    table_.Append(known->second.shape,
                  std::clamp(line_->start_ns, -kTimeLimit, kTimeLimit) + offset_ns, duration_ns,
                  values_.data());
    return true;
  }

 private:
  struct Known {
    ShapeId shape;
    // They follow the event's own.
    std::vector<Value> values_of_kind;
  };

  void NameTrack(const std::string& what, const std::string& name) {
    pb::Shape shape;
    shape.set_phase("M");
    shape.set_name(what);
    shape.set_process(process_);
    shape.set_thread(thread_);
    shape.add_fields()->set_key("name");
    shape.mutable_fields(0)->set_json(JsonString(name));
    table_.Append(table_.AddShape(std::move(shape)), 0, 0, nullptr);
  }

  Value ValueOf(const Stat& stat) {
    const auto bits = static_cast<Value>(stat.value.value);
    const uint64_t kind = stat.value.number;
    if ((kind == Stat::kSigned && !IsText(bits)) || (kind == Stat::kUnsigned && bits >= 0))
      return bits;
    // Spelling a value as JSON costs more than looking it up.
    const uint64_t identity = stat.value.has_bytes ? Hash(stat.value.bytes) : stat.value.value;
    const auto [known, is_new] = texts_.try_emplace({kind, identity});
    if (is_new) known->second = ValueOfJson(plane_.Json(stat), table_).value_or(0);
    return known->second;
  }

  Known MakeShape(uint64_t kind_id) {
    const auto found = plane_.event_kinds.find(kind_id);
    const Plane::EventKind kind =
        found == plane_.event_kinds.end() ? Plane::EventKind() : found->second;
    pb::Shape shape = SpanShape(kind.name, process_, thread_);
    Known known;
    std::vector<pb::Field> fixed;
    const auto add = [&](const Stat& stat, bool of_kind) {
      const bool is_fixed = fixed_stats_.contains(stat.key);
      pb::Field& field = is_fixed ? fixed.emplace_back() : *shape.add_fields();
      field.set_key(plane_.StatName(stat.key));
      if (is_fixed) field.set_json(plane_.Json(stat));
      if (!is_fixed && of_kind) known.values_of_kind.push_back(ValueOf(stat));
    };
    for (const Stat& stat : stats_) add(stat, false);
    for (size_t at = 0; at < std::min(kind.stats.size(), kMaxFields / 4); ++at) {
      if (Stat stat; stat.Parse(kind.stats[at]) && !HasArgument(shape, plane_.StatName(stat.key)))
        add(stat, true);
    }
    if (!kind.long_name.empty()) {
      shape.add_fields()->set_key("long_name");
      known.values_of_kind.push_back(table_.AddText(JsonString(kind.long_name)));
    }
    shape.mutable_fields()->Add(fixed.begin(), fixed.end());
    known.shape = table_.AddShape(std::move(shape));
    return known;
  }

  const Plane& plane_;
  const std::string process_;
  EventTable& table_;
  absl::flat_hash_set<uint64_t> fixed_stats_;
  absl::flat_hash_map<std::pair<uint64_t, uint64_t>, Value> texts_;

  const Plane::Line* line_ = nullptr;
  std::string thread_;
  absl::flat_hash_map<std::vector<uint64_t>, Known> known_;

  // Of the event in hand.
  std::vector<Stat> stats_;
  std::vector<uint64_t> key_;
  std::vector<Value> values_;
};

absl::Status ReadEvents(InputWindow& input, const xplane::Index& index, EventTable& table) {
  WireStream wire(input);
  size_t planes = 0;
  // A file that was replaced between the passes may have more of anything.
  wire.ForEach(std::nullopt, [&](const WireField& plane) {
    if (plane.number != xplane::kPlanes || !plane.has_bytes) return;
    if (planes == index.planes.size()) return wire.Fail();
    const Plane& described = index.planes[planes++];
    PlaneReader reader(described, planes, table);
    size_t lines = 0;
    wire.ForEach(plane.value, [&](const WireField& line) {
      if (line.number != xplane::kLines || !line.has_bytes) return;
      if (lines == described.lines.size()) return wire.Fail();
      reader.StartLine(described.lines[lines++]);
      wire.ForEach(line.value, [&](const WireField& event) {
        if (event.number == xplane::kEvents && !reader.Add(wire.Take(event))) wire.Fail();
        wire.Note(table.CheckLimits());
      });
    });
  });
  return wire.status();
}

ChromeFile HeaderOf(const xplane::Index& index) {
  ChromeFile file;
  std::string devices;
  for (const Plane& plane : index.planes) {
    if (const std::string start = plane.FindStat("profile_start_time"); !start.empty())
      file.Add("baseTimeNanoseconds", start);
    for (const Plane::Line& line : plane.lines)
      file.first_start_ns = std::max(file.first_start_ns.value_or(0), line.start_ns);
    const std::optional<int32_t> device = DeviceOfPlane(plane.name);
    if (!device) continue;
    devices += fmt::format(R"({}{{"id": {})", devices.empty() ? "" : ", ", *device);
    for (const auto& [ours, theirs] :
         {std::pair{"name", "device_type_string"}, {"totalGlobalMem", "memory_size"}}) {
      if (const std::string json = plane.FindStat(theirs); !json.empty())
        devices += fmt::format(R"(, "{}": {})", ours, json);
    }
    devices += '}';
  }
  file.Add("deviceProperties", fmt::format("[{}]", devices));
  if (!index.host.empty()) file.Add("host_name", JsonString(index.host));
  return file;
}

}  // namespace

bool LooksLikeXplane(std::string_view head) {
  // The first plane, its length, perhaps its id, and its name.
  static const RE2 opening(R"((?s)\n.{1,40}\x12.(?:/host:|/device:|Task Environment))",
                           RE2::Latin1);
  re2::StringPiece piece(head.data(), std::min<size_t>(head.size(), 100));
  return RE2::Consume(&piece, opening);
}

absl::Status ReadXplane(InputWindow& input, const ReadContext& context, Drafts& drafts) {
  const bool saved_as_text = input.text().substr(0, 40).contains("\xEF\xBF\xBD");
  const absl::StatusOr<xplane::Index> index = xplane::ReadIndex(input);
  if (!index.ok() && saved_as_text) {
    return absl::DataLossError(
        "it is an .xplane.pb that was damaged by being saved as text, which replaced bytes with "
        "U+FFFD. Copy the original again, as binary");
  }
  RETURN_IF_ERROR(Within("this .xplane.pb is damaged or unfinished", index.status()));
  CaptureDraft& draft = drafts.emplace_back();
  ASSIGN_OR_RETURN(InputWindow again, InputWindow::Open(context.path, nullptr));
  RETURN_IF_ERROR(Within("this .xplane.pb cannot be read", ReadEvents(again, *index, draft.table)));
  if (draft.table.shape_count() == 0)
    return absl::FailedPreconditionError("the profiler recorded no events in it");
  FinishChromeTrace(HeaderOf(*index), context, draft);
  draft.capture.set_richness(1);
  return absl::OkStatus();
}

}  // namespace steptrace
