#include "cli/record.h"

#include <utility>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "cli/terminal.h"
#include "trace/text.h"

namespace steptrace {
namespace {

// A spreadsheet would run text that starts as a formula does, so that gets an apostrophe.
std::string CsvText(const std::string& raw) {
  // CSV has no way to escape what a terminal would obey.
  std::string text = Printable(raw);
  const size_t first = text.find_first_not_of(' ');
  const bool formula = first != std::string::npos && std::string_view("=+-@").contains(text[first]);
  if (!formula && text.find_first_of(",\"") == std::string::npos) return text;
  return (formula ? "\"'" : "\"") + absl::StrReplaceAll(text, {{"\"", "\"\""}}) + '"';
}

}  // namespace

Record& Record::Add(std::string_view key, std::string_view text, bool present) {
  const std::string valid = ValidUtf8(text);
  fields_.push_back(present ? Field{key, JsonString(valid), CsvText(valid)} : Field{key, "", ""});
  return *this;
}

Record& Record::Add(std::string_view key, std::span<const std::string> texts) {
  const std::string json = absl::StrJoin(
      texts, ", ", [](std::string* out, const std::string& text) { AppendJsonString(text, *out); });
  fields_.push_back(
      {key, '[' + json + ']', CsvText(absl::StrJoin(texts.begin(), texts.end(), "; "))});
  return *this;
}

Record& Record::Add(std::string_view key, std::span<const Record> records) {
  std::string json = "[";
  for (const Record& record : records)
    json.append(json.size() == 1 ? "" : ", ").append(record.Json());
  return AddJson(key, std::move(json += ']'));
}

Record& Record::AddJson(std::string_view key, std::string json) {
  fields_.push_back({key, std::move(json), std::nullopt});
  return *this;
}

Record& Record::Append(const Record& other) {
  fields_.append_range(other.fields_);
  return *this;
}

std::string Record::Json() const {
  std::string json = "{";
  for (const Field& field : fields_) {
    if (field.json.empty()) continue;
    json.append(json.size() == 1 ? "\"" : ", \"")
        .append(field.key)
        .append("\": ")
        .append(field.json);
  }
  return json += '}';
}

std::string Record::Csv(bool heading) const {
  std::string line;
  for (const Field& field : fields_) {
    if (field.csv) line.append(heading ? field.key : *field.csv).push_back(',');
  }
  if (!line.empty()) line.back() = '\n';
  return line;
}

void RecordPrinter::Print(const Record& record) {
  const bool first = !std::exchange(started_, true);
  if (format_ == Format::kJson && length_ == kEndless) {
    PrintRecord(format_, record);
  } else if (format_ == Format::kJson) {
    steptrace::Print(first ? "[\n" : ",\n");
    steptrace::Print(record.Json());
  } else {
    steptrace::Print((first ? heading_ : "") + record.CsvLine());
  }
}

void RecordPrinter::Finish() const {
  if (format_ == Format::kJson) {
    steptrace::Print(started_ ? "\n]\n" : "[]\n");
  } else if (!started_) {
    steptrace::Print(heading_);
  }
}

void PrintRecord(Format format, const Record& record) {
  Print(format == Format::kJson ? record.Json() + '\n' : record.CsvHeading() + record.CsvLine());
}

}  // namespace steptrace
