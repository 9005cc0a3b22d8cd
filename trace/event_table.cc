#include "trace/event_table.h"

#include <fmt/core.h>

#include <algorithm>

#include "trace/sorting.h"
#include "trace/status.h"
#include "trace/text.h"

namespace steptrace {
namespace {

constexpr int64_t kHour = 3600 * kSecond;
constexpr int64_t kMonth = kHour * 24 * 30;

uint64_t Mix(uint64_t seed, int64_t value) {
  const auto product =
      static_cast<__uint128_t>(seed ^ static_cast<uint64_t>(value)) * 0x9E3779B97F4A7C15U;
  return static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64);
}

}  // namespace

ShapeId EventTable::AddShape(pb::Shape shape) {
  const auto id = static_cast<ShapeId>(shapes_.size());
  std::string key = fmt::format("{}\n{}\n{}\n{}\n", shape.process(), shape.thread(), shape.phase(),
                                shape.category());
  Layout layout = {.hash = Hash(key + shape.name()),
                   .first_slot = static_cast<uint32_t>(slots_.size()),
                   .has_start = shape.has_start(),
                   .has_duration = shape.has_duration(),
                   .derived = shape.derived()};
  for (const pb::Field& field : shape.fields()) {
    if (field.json().empty()) {
      slots_.push_back({.key_hash = Hash(field.key())});
      ++layout.width;
    } else if (const auto number = ParseInteger(Unquoted(field.json()))) {
      key += fmt::format("{}={}\n", field.key(), *number);
      layout.hash += Mix(Hash(field.key()), *number);
    }
  }
  if (shape.phase().size() == 1 && std::string_view("BEbneSTpF").contains(shape.phase()[0])) {
    key = fmt::format("{}\n{}", shape.process(), shape.thread());
  }
  if (shape.derived()) key += "derived";
  Lane*& lane = lanes_by_key_[key];
  if (lane == nullptr) {
    lane = &lanes_.emplace_back(memory_.get());
    distinct_bytes_ += key.size() + 800;
  }
  lane->shapes.push_back(id);
  layout.lane = lane;
  layouts_.push_back(layout);
  distinct_bytes_ += 2 * shape.ByteSizeLong() + 160 * shape.fields_size() + 400;
  shapes_.push_back(std::move(shape));
  return id;
}

Value EventTable::AddText(std::string_view json) {
  if (const std::optional<Value> known = FindText(json)) return *known;
  const auto index = static_cast<uint32_t>(texts_.size());
  texts_by_json_.emplace(texts_.emplace_back(json), index);
  distinct_bytes_ += json.size() + 80;
  return TextValue(index);
}

absl::Status EventTable::CheckLimits() const {
  constexpr size_t kMostDamage = size_t{1} << 21;
  // The place of an event's values must fit 32 bits.
  if (memory_->bytes() >= size_t{4} << 30)
    return absl::ResourceExhaustedError("its events pass the limit of 4 GiB in memory: split it");
  if (distinct_bytes_ > size_t{2} << 30) {
    return Error(Code::kResourceExhausted,
                 "its {} distinct kinds of event and {} distinct texts pass the limit of 2 GiB: "
                 "split it",
                 shapes_.size(), texts_.size());
  }
  if (damage_.size() > kMostDamage)
    return Error(Code::kDataLoss, "it has more than {} damaged events", kMostDamage);
  return absl::OkStatus();
}

std::optional<Value> EventTable::FindText(std::string_view json) const {
  const auto found = texts_by_json_.find(json);
  if (found == texts_by_json_.end()) return std::nullopt;
  return TextValue(found->second);
}

void EventTable::NewPage() {
  pages_.push_back(static_cast<char*>(memory_->allocate(kPageBytes)));
  page_used_ = 0;
}

void EventTable::Append(ShapeId shape, int64_t start_ns, int64_t duration_ns, const Value* values) {
  Layout& layout = layouts_[shape];
  Slot* const slots = slots_.data() + layout.first_slot;
  const uint32_t width = layout.width;
  if (!layout.used) [[unlikely]] {
    layout.used = true;
    for (uint32_t i = 0; i < width; ++i) slots[i].first = values[i];
  }
  if (page_used_ + (width + 1) * kMaxVarintBytes > kPageBytes) [[unlikely]] {
    NewPage();
  }
  layout.lane->rows.push_back(
      {start_ns, duration_ns, shape,
       static_cast<uint32_t>(((pages_.size() - 1) << kPageBits) + page_used_)});
  uint64_t digest = Mix(Mix(layout.hash, start_ns), duration_ns);
  char* const page = pages_.back();
  char* out = page + page_used_;
  for (uint32_t i = 0; i < width; ++i) {
    const Value value = values[i];
    const uint64_t difference = Difference(value, slots[i].first);
    slots[i].varies |= difference != 0;
    digest += IsText(value) ? 0 : Mix(slots[i].key_hash, value);
    out = WriteVarint(difference, out);
  }
  page_used_ = out - page;
  digest = Mix(digest, 0);
  if (!layout.derived) digest_ += digest;
  if (first_digest_ == 0 && layout.has_start) [[unlikely]] {
    first_digest_ = digest;
  }
}

// Profilers write zero, or nonsense, for a time that they did not get. Real times lie near the
// span that the profiler gives for itself, or failing that, near the other events.
Interval EventTable::PlausibleTimes(bool has_base) const {
  std::vector<int64_t> sample;
  for (const Lane& lane : lanes_) {
    const size_t stride = lane.rows.size() / 64 + 1;
    for (size_t at = 0; at < lane.rows.size(); at += stride) {
      const Row& row = lane.rows[at];
      // An epoch time of zero is never right, however many events have it.
      if (layouts_[row.shape].has_start && row.start_ns != 0) sample.push_back(row.start_ns);
    }
  }
  if (sample.empty()) return {-kMonth, kMonth};
  std::ranges::sort(sample);
  const int64_t median = sample[(sample.size() - 1) / 2];
  Interval profiled;
  ForEach(pb::ROLE_PROFILER, [&](const Row& row) {
    if (row.duration_ns >= 0 && row.duration_ns < kMonth) profiled.Extend(row.interval());
  });
  Interval plausible = {median - kMonth, median + kMonth};
  if (profiled.Holds(median)) plausible = {profiled.start - 24 * kHour, profiled.end + 24 * kHour};
  // Against a base, zero is how Kineto writes a time that lies before the base.
  if (sample.front() > (has_base ? 60 * kSecond : kHour)) {
    plausible.start = std::max<int64_t>(plausible.start, 1);
  }
  return plausible;
}

void EventTable::Settle(std::optional<int64_t> base_ns) {
  const int64_t base = base_ns.value_or(0);
  Interval plausible = PlausibleTimes(base_ns.has_value());
  const Interval storable = {-kTimeLimit - std::min<int64_t>(base, 0),
                             kTimeLimit - std::max<int64_t>(base, 0)};
  plausible = {std::max(plausible.start, storable.start), std::min(plausible.end, storable.end)};

  struct Rule {
    Interval usable;
    bool in_extent;
    bool in_figures;
    bool untimed_at_zero;
  };
  std::vector<Rule> rules(shapes_.size());
  for (ShapeId id = 0; id < shapes_.size(); ++id) {
    const bool in_extent = layouts_[id].has_duration && role(id) != pb::ROLE_PROFILER;
    // An odd time is harmless in an event that no figure uses, so that event is kept.
    const bool in_figures = in_extent || role(id) == pb::ROLE_MEMORY_SAMPLE;
    rules[id] = {in_figures ? plausible : storable, in_extent, in_figures};
    // However near the base the trace starts, no real GPU work both starts and ends at it.
    if (base_ns && IsWork(role(id))) rules[id].untimed_at_zero = true;
  }

  Interval timed;
  for (Lane& lane : lanes_) {
    auto kept = lane.rows.begin();
    for (const Row& row : lane.rows) {
      const Rule& rule = rules[row.shape];
      if (row.duration_ns < 0 ||
          (rule.untimed_at_zero && row.start_ns == 0 && row.duration_ns == 0) ||
          !rule.usable.Holds(row.start_ns) || row.start_ns + row.duration_ns > rule.usable.end)
          [[unlikely]] {
        damage_.push_back({pb::FLAW_EVENT_UNTIMED, row.start_ns,
                           Integer(row, pb::MEANING_CORRELATION), rule.in_figures});
        continue;
      }
      *kept = row;
      kept->start_ns += base;
      if (rule.in_extent) {
        extent_.Extend(kept->interval());
      } else if (!extent_.IsSet() && plausible.Holds(row.start_ns)) {
        timed.Extend(kept->interval());
      }
      ++kept;
    }
    lane.rows.erase(kept, lane.rows.end());
    if (!shapes_[lane.shapes[0]].derived()) events_ += lane.rows.size();
  }
  if (!extent_.IsSet()) extent_ = timed.IsSet() ? timed : Interval{base, base};

  for (Lane& lane : lanes_) {
    // Events without a time are filed at the start of the capture.
    if (std::ranges::any_of(lane.shapes, [&](ShapeId id) { return !layouts_[id].has_start; })) {
      for (Row& row : lane.rows) {
        if (!layouts_[row.shape].has_start) row.start_ns = extent_.start;
      }
    }
    SortRuns(lane.rows.begin(), lane.rows.end(), StartsBefore());
  }
  for (Damage& damage : damage_) {
    if (damage.start_ns && plausible.Holds(*damage.start_ns)) {
      *damage.start_ns += base;
    } else {
      damage.start_ns.reset();
    }
  }
}

void EventTable::Recycle() {
  // Even an empty deque holds some of the arena.
  for (Lane& lane : lanes_) std::destroy_at(&lane.rows);
  memory_->Rewind();
  for (Lane& lane : lanes_) std::construct_at(&lane.rows, memory_.get());
  for (Layout& layout : layouts_) layout.used = false;
  pages_.clear();
  page_used_ = kPageBytes;
  texts_by_json_.clear();
  texts_.clear();
  damage_.clear();
  events_ = 0;
  extent_ = {};
  recycled_ = true;
}

std::string EventTable::Json(Value value) const {
  return IsText(value) ? std::string(text(value)) : std::to_string(value);
}

std::optional<Value> EventTable::Constant(ShapeId id, uint32_t field) const {
  const Slot& slot = slots_[layouts_[id].first_slot + field];
  if (slot.varies || recycled_) return std::nullopt;
  return slot.first;
}

void EventTable::ReadValues(const Row& row, Value* out) const {
  const Layout& layout = layouts_[row.shape];
  const Slot* const slots = slots_.data() + layout.first_slot;
  const char* in = ValuesOf(row);
  for (uint32_t i = 0, width = layout.width; i < width; ++i) {
    out[i] = AddDifference(slots[i].first, ReadTrustedVarint(in));
  }
}

Value EventTable::Read(const Row& row, uint32_t field) const {
  const char* in = ValuesOf(row);
  for (uint32_t i = 0; i < field; ++i) ReadTrustedVarint(in);
  return AddDifference(slots_[layouts_[row.shape].first_slot + field].first, ReadTrustedVarint(in));
}

std::optional<uint32_t> EventTable::FindField(ShapeId id, pb::Meaning meaning) const {
  for (uint32_t i = 0; i < Width(id); ++i) {
    if (shapes_[id].fields(static_cast<int>(i)).meaning() == meaning) return i;
  }
  return std::nullopt;
}

std::optional<int64_t> EventTable::Integer(const Row& row, uint32_t field) const {
  const Value value = Read(row, field);
  if (!IsText(value)) return value;
  std::string_view digits = Unquoted(text(value));
  if (digits.ends_with(".0")) digits.remove_suffix(2);
  return ParseInteger(digits);
}

std::optional<int64_t> EventTable::Integer(const Row& row, pb::Meaning meaning) const {
  const std::optional<uint32_t> field = FindField(row.shape, meaning);
  return field ? Integer(row, *field) : std::nullopt;
}

std::string EventTable::Text(const Row& row, pb::Meaning meaning) const {
  const auto& fields = shapes_[row.shape].fields();
  const auto field = std::find_if(fields.begin(), fields.end(), [&](const pb::Field& other) {
    return other.meaning() == meaning;
  });
  if (field == fields.end()) return "";
  const std::string json = field->json().empty()
                               ? Json(Read(row, static_cast<uint32_t>(field - fields.begin())))
                               : field->json();
  return json == "null" ? "" : std::string(Unquoted(json));
}

}  // namespace steptrace
