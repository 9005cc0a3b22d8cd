#include "agent/formats/chrome_json.h"

#include <re2/re2.h>

#include "agent/formats/event_builder.h"
#include "agent/formats/event_matcher.h"
#include "agent/formats/json_repair.h"
#include "agent/formats/json_scan.h"
#include "agent/formats/prematcher.h"
#include "agent/formats/readers.h"
#include "trace/status.h"
#include "trace/text.h"

namespace steptrace {
namespace {

// With this much in the window, an ordinary event is never cut by its end.
constexpr size_t kLookahead = size_t{16} << 10;
constexpr size_t kMaxHeaderValueBytes = size_t{64} << 20;
constexpr size_t kMaxHeaderMembers = 10000;
// An array that starts with this many things that are not events is something else.
constexpr size_t kMaxLeadingStrangers = 100;

constexpr Damage kHeaderRepair = {.flaw = pb::FLAW_HEADER_REPAIRED, .touches_steps = false};

absl::Status NotATrace() { return absl::UnimplementedError("it is JSON, but not a trace"); }

class ChromeReader {
 public:
  ChromeReader(InputWindow& input, EventTable& table, size_t threads)
      : input_(input),
        table_(table),
        matcher_(table),
        prematcher_(input, table, matcher_, threads),
        builder_(table, matcher_) {}

  absl::StatusOr<ChromeFile> Read() {
    input_.ConsumeTo(WithoutByteOrderMark(input_.text()).data());
    RETURN_IF_ERROR(Advance());
    is_object_ = input_.text().starts_with('{');
    RETURN_IF_ERROR(is_object_ ? ReadObject() : ReadEvents());
    if (!file_.cut && file_.has_events_array) RETURN_IF_ERROR(ReadRemainder());
    file_.first_start_ns = builder_.first_start_ns();
    return std::move(file_);
  }

 private:
  // Moves to the next token, with the lookahead in the window.
  absl::Status Advance() {
    while (true) {
      input_.ConsumeTo(json::SkipSeparators(input_.begin()));
      if (input_.size() > kLookahead || input_.at_last()) return absl::OkStatus();
      RETURN_IF_ERROR(input_.Extend());
    }
  }

  bool CanExtend(size_t limit) const { return !input_.at_last() && input_.size() < limit; }

  absl::Status ReadObject() {
    input_.ConsumeTo(input_.begin() + 1);
    for (size_t members = 0; !file_.cut; ++members) {
      RETURN_IF_ERROR(Advance());
      if (members > kMaxHeaderMembers || header_bytes_ > 4 * kMaxHeaderValueBytes) {
        return Error(file_.has_events_array ? Code::kResourceExhausted : Code::kUnimplemented,
                     "beside any trace events, it has more than {} members or 256 MiB",
                     kMaxHeaderMembers);
      }
      if (input_.text().starts_with('}')) {
        input_.ConsumeTo(input_.begin() + 1);
        break;
      }
      std::string_view key;
      const char* value = json::ReadKey(input_.begin(), input_.end(), key);
      if (value == nullptr) {
        RETURN_IF_ERROR(SkipToNextKey());
        continue;
      }
      const std::string name = ValidUtf8(key);
      header_bytes_ += name.size();
      input_.ConsumeTo(json::SkipSpace(value));
      RETURN_IF_ERROR(name == "traceEvents" && input_.text().starts_with('[') ? ReadEvents()
                                                                              : ReadMember(name));
    }
    return absl::OkStatus();
  }

  absl::Status SkipToNextKey() {
    const char* next = json::DamagedValueEnd(input_.begin(), input_.end());
    if (next != nullptr && next != input_.begin()) {
      table_.AddDamage(kHeaderRepair);
      input_.ConsumeTo(next);
      return absl::OkStatus();
    }
    if (!file_.has_events_array && !input_.at_last()) return NotATrace();
    file_.cut = true;
    return absl::OkStatus();
  }

  absl::Status ReadMember(const std::string& key) {
    const char* end = nullptr;
    while (true) {
      end = json::ValueEnd(input_.begin(), input_.end());
      if (end != nullptr) {
        const char* next = json::SkipSpace(end);
        if ((*next == ',' || *next == '}') && json::IsValid({input_.begin(), end})) {
          file_.Add(key, std::string(input_.begin(), end));
          break;
        }
      }
      // A long value that is sound may hold what looks like the end of a damaged one.
      if (end != input_.end() || !CanExtend(kMaxHeaderValueBytes)) {
        end = json::DamagedValueEnd(input_.begin(), input_.end());
        if (end != nullptr) {
          file_.Add(key, json::RepairValue({input_.begin(), end}));
          table_.AddDamage(kHeaderRepair);
          break;
        }
      }
      if (!CanExtend(kMaxHeaderValueBytes)) {
        if (!file_.has_events_array && !input_.at_last()) return NotATrace();
        file_.cut = true;
        return absl::OkStatus();
      }
      RETURN_IF_ERROR(input_.Extend());
    }
    header_bytes_ += end - input_.begin();
    input_.ConsumeTo(end);
    return absl::OkStatus();
  }

  absl::Status ReadEvents() {
    file_.has_events_array = true;
    input_.ConsumeTo(input_.begin() + 1);
    while (!file_.cut) {
      RETURN_IF_ERROR(Advance());
      RETURN_IF_ERROR(table_.CheckLimits());
      const char* stop = input_.at_last() ? input_.end() : input_.end() - kLookahead;
      const char* at = prematcher_.AppendMatches(stop);
      input_.ConsumeTo(at);
      if (at >= stop) {
        file_.cut = input_.at_last();
        file_.open_ended = file_.cut && !is_object_;
      } else if (*at == ']' && json::EndsEvents(input_.text().substr(0, kLookahead))) {
        input_.ConsumeTo(at + 1);
        break;
      } else {
        RETURN_IF_ERROR(ReadUnmatchedEvent());
        if (table_.shape_count() == 0 && strangers_ > kMaxLeadingStrangers) return NotATrace();
      }
    }
    return absl::OkStatus();
  }

  // Takes one event, or else makes the window longer so that the next call can.
  absl::Status ReadUnmatchedEvent() {
    const char* const at = input_.begin();
    const char* end = json::SplitEvent(at, input_.end(), members_);
    if (end == input_.end() && CanExtend(kMaxEventBytes)) return input_.Extend();
    if (end != nullptr && end != input_.end() && IsWholeEvent(end)) {
      // XLA ends its array with an empty object.
      if (!members_.empty()) AddOrDrop({at, end}, false);
      input_.ConsumeTo(end);
      return absl::OkStatus();
    }
    const char* const sound_end = end;
    end = json::SplitDamagedEvent(input_.text(), members_);
    if (end != nullptr) {
      AddOrDrop({at, end}, end != sound_end);
      input_.ConsumeTo(end);
      return absl::OkStatus();
    }
    end = json::FindResumption(input_.text());
    if (end == nullptr && CanExtend(kMaxEventBytes)) return input_.Extend();
    if (end == nullptr && input_.at_last()) {
      file_.cut = true;
      return absl::OkStatus();
    }
    Drop(end != nullptr ? std::string_view(at, end) : input_.text());
    while (end == nullptr && !input_.at_last()) {
      input_.ConsumeTo(input_.end() - kLookahead);
      RETURN_IF_ERROR(input_.Extend());
      end = json::FindResumption(input_.text());
    }
    input_.ConsumeTo(end != nullptr ? end : input_.end());
    return absl::OkStatus();
  }

  // A brace in a name can seem to close its event. But then its time, which follows the name, is
  // missing, and no event comes next.
  bool IsWholeEvent(const char* end) const {
    end = json::SkipSeparators(end);
    return end >= input_.end() || *end == '{' || members_.empty() || json::HasStart(members_);
  }

  void AddOrDrop(std::string_view text, bool damaged) {
    if (text.size() > kMaxEventBytes || !builder_.Add(text, members_, damaged)) Drop(text);
  }

  void Drop(std::string_view text) {
    static const RE2 start(R"re("ts"\s*:\s*([\d.]+)\s*,)re", RE2::Latin1);
    static const RE2 correlation(R"re("correlation"\s*:\s*(\d+)\s*[,}])re", RE2::Latin1);
    const re2::StringPiece piece(text.data(), std::min(text.size(), kMaxEventBytes));
    Damage damage = {pb::FLAW_EVENT_UNREADABLE};
    std::string digits;
    if (RE2::PartialMatch(piece, start, &digits)) damage.start_ns = json::MicrosecondsToNs(digits);
    if (RE2::PartialMatch(piece, correlation, &digits)) damage.correlation = ParseInteger(digits);
    table_.AddDamage(damage);
    ++strangers_;
  }

  // Reading to the end checks any checksum. Whatever is there is not part of this trace.
  absl::Status ReadRemainder() {
    bool blank = true;
    while (true) {
      blank = blank && input_.text().find_first_not_of(std::string_view(" \t\r\n\0", 5)) ==
                           std::string_view::npos;
      if (input_.at_last()) break;
      input_.ConsumeTo(input_.end());
      RETURN_IF_ERROR(input_.Extend());
    }
    if (!blank) table_.AddDamage({pb::FLAW_EVENT_UNREADABLE});
    return absl::OkStatus();
  }

  InputWindow& input_;
  EventTable& table_;
  EventMatcher matcher_;
  Prematcher prematcher_;
  EventBuilder builder_;
  ChromeFile file_;
  std::vector<json::Member> members_;
  bool is_object_ = false;
  size_t strangers_ = 0;
  size_t header_bytes_ = 0;
};

}  // namespace

std::string_view ChromeFile::Find(std::string_view key) const {
  const auto found = std::ranges::find(header, key, &pb::Field::key);
  return found == header.end() ? std::string_view() : found->json();
}

void ChromeFile::Add(const std::string& key, std::string json) {
  header.emplace_back().set_key(key);
  header.back().set_json(std::move(json));
}

bool LooksLikeJson(std::string_view head) {
  static const RE2 opening(R"re((?:\xEF\xBB\xBF)?\s*(?:\{\s*(?:"|\}|$)|\[\s*(?:\{|\]|$)))re",
                           RE2::Latin1);
  re2::StringPiece piece(head.data(), head.size());
  return RE2::Consume(&piece, opening);
}

absl::StatusOr<ChromeFile> ReadChromeJson(InputWindow& input, EventTable& table, size_t threads) {
  return ChromeReader(input, table, threads).Read();
}

}  // namespace steptrace
