// Reads the data of the timelines-chart library, which Gorgonia's tracer writes, alone or in a
// page:
//
//   [{"group": G, "data": [{"label": L, "data": [{"timeRange": [START, END], "val": V}]}]}]
//
// A group becomes a process and a category, and a label a thread and a name.
#include <re2/re2.h>
#include <simdjson.h>

#include "absl/time/time.h"
#include "agent/formats/chrome_trace.h"
#include "agent/formats/event_matcher.h"
#include "agent/formats/json_scan.h"
#include "agent/formats/shapes.h"
#include "trace/status.h"
#include "trace/text.h"

namespace steptrace {
namespace {

using simdjson::SUCCESS;
using simdjson::dom::element;

constexpr size_t kMaxGroupBytes = size_t{1} << 30;

// The bracket that opens the data, or null.
const char* FindData(std::string_view head) {
  static const RE2 opening(
      R"re((\[)\s*\{\s*"(?:group"\s*:\s*"[^"]*"\s*,\s*"data|data)"\s*:\s*\[\s*\{\s*"(?:label|data)")re",
      RE2::Latin1);
  // A trace of another kind would hold it only deep inside, if at all.
  head = head.substr(0, size_t{64} << 10);
  re2::StringPiece bracket;
  const bool found =
      head.contains("\"timeRange\"") &&
      RE2::PartialMatch(re2::StringPiece(head.data(), head.size()), opening, &bracket);
  return found ? bracket.data() : nullptr;
}

// Nearly every instant is in the same second as the one before, so only its fraction is new.
class InstantReader {
 public:
  // RFC 3339, or milliseconds.
  std::optional<int64_t> Read(element json) {
    std::string_view text;
    if (json.get(text) != SUCCESS) return json::MicrosecondsToNs(simdjson::minify(json) + "e3");
    const size_t point = std::min(text.find('.'), text.size());
    size_t zone = std::min(point + 1, text.size());
    int64_t fraction_ns = 0;
    for (int64_t place = kSecond / 10; zone < text.size() && json::IsDigit(text[zone]);
         place /= 10) {
      fraction_ns += place * (text[zone++] - '0');
    }
    if (text.substr(0, point) != second_ || text.substr(zone) != zone_) {
      second_ = text.substr(0, point);
      zone_ = text.substr(zone);
      absl::Time time;
      const bool parsed = absl::ParseTime(absl::RFC3339_sec, second_ + zone_, &time, nullptr);
      const int64_t ns = absl::ToUnixNanos(time);
      second_ns_ = parsed && ns > -kTimeLimit && ns < kTimeLimit - kSecond ? std::optional(ns)
                                                                           : std::nullopt;
    }
    return second_ns_ ? std::optional(*second_ns_ + fraction_ns) : std::nullopt;
  }

 private:
  std::string second_;
  std::string zone_;
  std::optional<int64_t> second_ns_;
};

void AddLine(std::string_view group, element line, InstantReader& instants, EventTable& table) {
  std::string_view label;
  simdjson::dom::array spans;
  if (line["label"].get(label) != SUCCESS || line["data"].get(spans) != SUCCESS) {
    return table.AddDamage({pb::FLAW_EVENT_UNREADABLE});
  }
  pb::Shape shape = SpanShape(std::string(label), JsonString(group), JsonString(label));
  shape.set_category(std::string(group));
  shape.add_fields()->set_key("val");
  const ShapeId id = table.AddShape(std::move(shape));
  for (const element span : spans) {
    element from;
    element to;
    const bool ranged =
        span["timeRange"].at(0).get(from) == SUCCESS && span["timeRange"].at(1).get(to) == SUCCESS;
    const std::optional<int64_t> start = ranged ? instants.Read(from) : std::nullopt;
    const std::optional<int64_t> end = ranged ? instants.Read(to) : std::nullopt;
    if (!start || !end) {
      table.AddDamage({pb::FLAW_EVENT_UNTIMED, start});
      continue;
    }
    element val;
    const Value value =
        ValueOfJson(span["val"].get(val) == SUCCESS ? simdjson::minify(val) : "null", table)
            .value_or(0);
    table.Append(id, *start, *end - *start, &value);
  }
}

}  // namespace

bool LooksLikeTimelinesChart(std::string_view head) { return FindData(head) != nullptr; }

// It holds one group in memory at a time.
absl::Status ReadTimelinesChart(InputWindow& input, const ReadContext& context, Drafts& drafts) {
  CaptureDraft& draft = drafts.emplace_back();
  input.ConsumeTo(FindData(input.text()) + 1);
  simdjson::dom::parser parser;
  InstantReader instants;
  ChromeFile file;
  while (true) {
    input.ConsumeTo(json::SkipSeparators(input.begin()));
    if (input.text().starts_with(']')) break;
    const char* end = json::ValueEnd(input.begin(), input.end());
    if (end == input.end()) {
      file.cut = input.at_last() || input.size() > kMaxGroupBytes;
      if (file.cut) break;
      RETURN_IF_ERROR(input.Extend());
      continue;
    }
    element group;
    std::string_view name;
    simdjson::dom::array lines;
    if (end == nullptr ||
        parser.parse(input.begin(), end - input.begin(), false).get(group) != SUCCESS ||
        group["group"].get(name) != SUCCESS || group["data"].get(lines) != SUCCESS) {
      return absl::DataLossError(
          "its timelines-chart data is not valid JSON, or has a group with no name or data");
    }
    for (const element line : lines) {
      AddLine(name, line, instants, draft.table);
      RETURN_IF_ERROR(draft.table.CheckLimits());
    }
    input.ConsumeTo(end);
  }
  if (draft.table.shape_count() == 0)
    return absl::UnavailableError("it ends before its first group does");
  FinishChromeTrace(file, context, draft);
  return absl::OkStatus();
}

}  // namespace steptrace
