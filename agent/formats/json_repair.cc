#include "agent/formats/json_repair.h"

#include <fmt/core.h>
#include <re2/re2.h>
#include <simdjson.h>

#include <algorithm>
#include <array>

#include "trace/text.h"

namespace steptrace::json {
namespace {

constexpr auto kEventKeys = std::to_array<std::string_view>(
    {"ph", "cat", "name", "pid", "tid", "ts", "dur", "args", "id", "s", "bp"});

// A closing brace that is followed by another event, or by the end of the events.
const RE2& EventEndPattern() {
  static const RE2 pattern(
      R"re(\}([\s,]*)(?:\{\s*"(?:ph|cat|name|pid|tid|ts|dur|args|id)"\s*:|\]\s*(?:,\s*"[^"\n]*"\s*:|\}?\s*$)))re",
      RE2::Latin1);
  return pattern;
}

// The next place at or after `from` where an event may end, or null.
const char* NextEventEnd(const char* from, const char* end) {
  re2::StringPiece after_brace;
  const bool found =
      RE2::PartialMatch(re2::StringPiece(from, end - from), EventEndPattern(), &after_brace);
  return found ? after_brace.data() : nullptr;
}

// The first opening of an event after the start of `text`.
std::optional<const char*> NextEventStart(std::string_view text) {
  static const RE2 pattern(R"re((\{)\s*"ph"\s*:\s*"\w"\s*,)re", RE2::Latin1);
  re2::StringPiece brace;
  if (!RE2::PartialMatch(re2::StringPiece(text.data() + 1, text.size() - 1), pattern, &brace))
    return std::nullopt;
  return brace.data();
}

simdjson::simdjson_result<simdjson::dom::element> Parse(std::string_view text) {
  thread_local simdjson::dom::parser parser;
  return parser.parse(text.data(), text.size());
}

enum class Scope {
  kFile,
  // A name may hold what looks like a member, so only a key that events have can end it.
  kEvent,
  kArgs,
};

// Whether a value could end here: at the next member, or at the end of its object.
bool AtBoundary(const char* at, const char* end, Scope scope) {
  at = SkipSeparators(at);
  if (at >= end) return false;
  if (*at == '}') {
    return scope == Scope::kArgs ? AtBoundary(at + 1, end, Scope::kEvent)
                                 : SkipSpace(at + 1) >= end;
  }
  std::string_view key;
  if (ReadKey(at, end, key) == nullptr) return false;
  if (scope == Scope::kEvent) return std::ranges::contains(kEventKeys, key);
  return key.find_first_of("\n,") == std::string_view::npos;
}

const char* ValueEndIn(const char* at, const char* end, Scope scope) {
  if (AtBoundary(at, end, scope)) return at;
  const char* usual = ValueEnd(at, end);
  const bool is_text = *at == '"';
  // Only text can hide the keys that follow it.
  if (scope == Scope::kEvent && !is_text) scope = Scope::kFile;
  if (usual != nullptr && AtBoundary(usual, end, scope)) return usual;
  const char closer = is_text ? '"' : *at == '[' ? ']' : *at == '{' ? '}' : '\0';
  for (const char* last = at + (closer != '\0'); last < end; ++last) {
    const bool can_end = closer == '\0' ? !IsSpace(*last) && *last != ',' : *last == closer;
    if (can_end && AtBoundary(last + 1, end, scope)) return last + 1;
  }
  return nullptr;
}

// The event is all of the range.
bool SplitWhole(const char* at, const char* end, std::vector<Member>& members) {
  members.clear();
  Scope scope = Scope::kEvent;
  for (at = SkipSeparators(at + 1); at < end; at = SkipSeparators(at)) {
    if (*at == '}') {
      if (std::exchange(scope, Scope::kEvent) == Scope::kEvent) return at + 1 == end;
      ++at;
      continue;
    }
    std::string_view key;
    const char* value = ReadKey(at, end, key);
    if (value == nullptr) return false;
    value = SkipSpace(value);
    if (scope == Scope::kEvent && key == "args" && *value == '{') {
      scope = Scope::kArgs;
      at = value + 1;
      continue;
    }
    // A key seen twice means that two events have run together.
    const auto repeats = [&](const Member& member) { return !member.in_args && member.key == key; };
    if ((scope == Scope::kEvent || key == "ph") && std::ranges::any_of(members, repeats))
      return false;
    at = ValueEndIn(value, end, scope);
    if (at == nullptr) return false;
    members.push_back({key, {value, at}, scope == Scope::kArgs});
  }
  return false;
}

}  // namespace

bool IsValid(std::string_view text) {
  // simdjson refuses integers beyond 64 bits, which JSON allows.
  return IsNumber(text) || Parse(text).error() == simdjson::SUCCESS;
}

std::string RepairValue(std::string_view text) {
  if (text.empty()) return "null";
  const std::string content = ValidUtf8(Unquoted(text));
  std::string repaired = "\"";
  bool escaped = false;
  for (const char c : content) {
    if (static_cast<unsigned char>(c) < 0x20) {
      repaired += fmt::format("\\u{:04x}", static_cast<int>(c));
    } else {
      if (c == '"' && !escaped) repaired += '\\';
      repaired += c;
    }
    escaped = c == '\\' && !escaped;
  }
  repaired += '"';
  // One backslash that starts no escape shows that the writer escaped none, as in a Windows path.
  return text.front() == '"' && IsValid(repaired) ? repaired : JsonString(content);
}

std::string StringContent(std::string_view text) {
  if (!text.contains('\\')) return std::string(Unquoted(text));
  std::string_view content;
  return std::string(Parse(text).get(content) == simdjson::SUCCESS ? content : text);
}

const char* DamagedValueEnd(const char* at, const char* end) {
  return ValueEndIn(at, end, Scope::kFile);
}

const char* SplitDamagedEvent(std::string_view text, std::vector<Member>& members) {
  // A name may hold what looks like an event's end. The true one is the first that leaves the event
  // its time, since times follow names.
  constexpr int kEndsTried = 256;
  if (!text.starts_with('{')) return nullptr;
  const char* const stop = NextEventStart(text).value_or(text.data() + text.size());
  const char* first_that_splits = nullptr;
  const char* end = text.data();
  for (int tried = 0; tried < kEndsTried; ++tried) {
    end = NextEventEnd(end, text.data() + text.size());
    if (end == nullptr || (end > stop && tried > 0)) break;
    if (!SplitWhole(text.data(), end, members)) continue;
    if (HasStart(members)) return end;
    if (first_that_splits == nullptr) first_that_splits = end;
  }
  if (first_that_splits != nullptr) SplitWhole(text.data(), first_that_splits, members);
  return first_that_splits;
}

bool EndsEvents(std::string_view text) {
  const std::optional<const char*> event = NextEventStart(text);
  // Unless it belongs to another trace that was appended to this one.
  return !event || std::string_view(text.data(), *event).contains("\"traceEvents\"");
}

const char* FindResumption(std::string_view text) {
  // An event that was torn has no closing brace, so what follows it seems to be inside it. Lists
  // within events are on one line or indented deeply, which tells them from the list of events.
  static const RE2 next_thing(R"re((\{\s*"ph"\s*:|\n {0,2}\]))re", RE2::Latin1);
  const char* end = NextEventEnd(text.data(), text.data() + text.size());
  const size_t searched = end != nullptr ? end - text.data() : text.size();
  re2::StringPiece next;
  const bool found =
      RE2::PartialMatch(re2::StringPiece(text.data() + 1, searched - 1), next_thing, &next);
  return found ? next.data() : end;
}

}  // namespace steptrace::json
