#include "agent/formats/event_builder.h"

#include <algorithm>
#include <array>

#include "agent/formats/json_repair.h"
#include "trace/text.h"

namespace steptrace {
namespace {

using HoleKind = EventMatcher::HoleKind;

bool IsFixed(std::string_view key, bool in_args) {
  return in_args ? IsPartOfShape(key) : key == "s" || key == "bp" || key == "args";
}

// Thread 55 is also spelled "55".
std::string_view TrackId(std::string_view json) {
  const std::string_view bare = Unquoted(json);
  return ParseInteger(bare) && json::IsNumber(bare) ? bare : json;
}

bool IsPlainText(std::string_view text) {
  return std::ranges::all_of(text,
                             [](char c) { return c >= ' ' && c <= '~' && c != '\\' && c != '"'; });
}

}  // namespace

bool IsPartOfShape(std::string_view key) {
  static constexpr auto kKeys = std::to_array<std::string_view>(
      {"device", "stream", "Device Type", "Device Id", "dtype", "name", "step_num", "step_name",
       "allocator_name", "index_on_host", "tf_op", "hlo_op", "level 0"});
  return std::ranges::contains(kKeys, key);
}

std::string_view EventBuilder::Valid(std::string_view json, Parts& parts) {
  if ((json.starts_with('"') && IsPlainText(Unquoted(json))) || json::IsValid(json)) return json;
  parts.repaired = true;
  return repairs_.emplace_back(json::RepairValue(json));
}

void EventBuilder::Sort(std::span<const json::Member> members, Parts& parts) {
  for (json::Member member : members) {
    const std::string_view key = member.in_args ? "" : member.key;
    std::string_view* const part = key == "ph"     ? &parts.phase
                                   : key == "cat"  ? &parts.category
                                   : key == "name" ? &parts.name
                                   : key == "pid"  ? &parts.process
                                   : key == "tid"  ? &parts.thread
                                                   : nullptr;
    if (part != nullptr) {
      *part = Valid(member.value, parts);
      continue;
    }
    if (key == "ts" || key == "dur") {
      const std::optional<int64_t> time = json::MicrosecondsToNs(member.value);
      (key == "ts" ? parts.start_ns : parts.duration_ns) = time;
      parts.bad_time |= !time;
      holes_.push_back({key == "ts" ? HoleKind::kStart : HoleKind::kDuration, member.value});
      continue;
    }
    // The key's quotes are still around it.
    member.key = Valid({member.key.data() - 1, member.key.size() + 2}, parts);
    if (IsFixed(Unquoted(member.key), member.in_args)) {
      fixed_.push_back({member.key, Valid(member.value, parts), member.in_args});
      continue;
    }
    std::optional<Value> value = ValueOfJson(member.value, table_);
    if (!value) value = table_.AddText(Valid(member.value, parts));
    changing_.push_back(member);
    values_.push_back(*value);
    holes_.push_back({HoleKind::kValue, member.value});
  }
  parts.process = TrackId(parts.process);
  parts.thread = TrackId(parts.thread);
}

std::pair<ShapeId, bool> EventBuilder::FindOrAddShape(const Parts& parts) {
  // Valid JSON holds no zero byte.
  key_ = {static_cast<char>(parts.start_ns.has_value()),
          static_cast<char>(parts.duration_ns.has_value())};
  for (const auto part : {parts.phase, parts.category, parts.name, parts.process, parts.thread}) {
    key_.append(part).push_back('\0');
  }
  for (const json::Member& member : changing_) key_.append(member.key).push_back(member.in_args);
  for (const json::Member& member : fixed_) {
    key_.append(member.key).append(member.value).push_back(member.in_args);
  }
  const auto [entry, is_new] = shapes_.try_emplace(key_);
  if (!is_new) return {entry->second, false};

  pb::Shape shape;
  shape.set_phase(json::StringContent(parts.phase));
  shape.set_category(json::StringContent(parts.category));
  shape.set_name(json::StringContent(parts.name));
  shape.set_process(std::string(parts.process));
  shape.set_thread(std::string(parts.thread));
  shape.set_has_start(parts.start_ns.has_value());
  shape.set_has_duration(parts.duration_ns.has_value());
  for (const auto* members : {&changing_, &fixed_}) {
    for (const json::Member& member : *members) {
      pb::Field& field = *shape.add_fields();
      field.set_key(json::StringContent(member.key));
      field.set_outer(!member.in_args);
      if (members == &fixed_) field.set_json(std::string(member.value));
    }
  }
  entry->second = table_.AddShape(std::move(shape));
  return {entry->second, true};
}

bool EventBuilder::Add(std::string_view text, std::span<const json::Member> members, bool damaged) {
  if (members.size() > kMaxFields) return false;
  fixed_.clear();
  changing_.clear();
  values_.clear();
  holes_.clear();
  repairs_.clear();
  Parts parts = {.repaired = damaged};
  Sort(members, parts);
  if (!parts.phase.starts_with('"')) return false;

  const bool untimed =
      parts.phase != "\"M\"" && (!parts.start_ns || (parts.phase == "\"X\"" && !parts.duration_ns));
  parts.repaired |= parts.bad_time;
  if (untimed || parts.repaired) {
    Damage damage = {untimed ? pb::FLAW_EVENT_UNTIMED : pb::FLAW_EVENT_REPAIRED, parts.start_ns};
    for (const json::Member& member : members) {
      if (member.key == "correlation") damage.correlation = ParseInteger(Unquoted(member.value));
    }
    const auto is = [&](std::string_view phase) { return Unquoted(parts.phase) == phase; };
    damage.touches_steps = !is("M") && (!untimed || is("X") || is("B") || is("E") || is("C") ||
                                        parts.name == "\"[memory]\"");
    table_.AddDamage(damage);
    if (untimed) return true;
  }
  const auto [shape, is_new] = FindOrAddShape(parts);
  table_.Append(shape, parts.start_ns.value_or(0), parts.duration_ns.value_or(0), values_.data());
  if (!first_start_ns_ && parts.start_ns != 0) first_start_ns_ = parts.start_ns;
  // A shape that comes only once is not worth learning.
  if (!parts.repaired && !is_new) matcher_.Learn(text, holes_, shape);
  return true;
}

}  // namespace steptrace
