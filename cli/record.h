// Output for programs: JSON and CSV, from one list of fields.
#pragma once

#include <fmt/core.h>

#include <cmath>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "trace/text.h"

namespace steptrace {

enum class Format { kTable, kJson, kCsv };

// Named values, in order. One that is absent is left out of JSON, and is empty in CSV. Keys must be
// literals that need no escaping.
class Record {
 public:
  template <typename Value>
    requires std::is_arithmetic_v<Value>
  Record& Add(std::string_view key, Value value, bool present = true) {
    const std::string json = present ? JsonNumber(value) : "";
    fields_.push_back({key, json, json});
    return *this;
  }
  template <typename Value>
  Record& Add(std::string_view key, std::optional<Value> value) {
    return Add(key, value.value_or(Value()), value.has_value());
  }
  Record& Add(std::string_view key, std::string_view text, bool present = true);
  // In CSV, these are joined with semicolons.
  Record& Add(std::string_view key, std::span<const std::string> texts);
  // CSV leaves these out.
  Record& Add(std::string_view key, std::span<const Record> records);
  Record& AddJson(std::string_view key, std::string json);
  Record& Append(const Record& other);

  std::string Json() const;
  std::string CsvHeading() const { return Csv(true); }
  std::string CsvLine() const { return Csv(false); }

 private:
  struct Field {
    std::string_view key;
    std::string json;
    std::optional<std::string> csv;
  };

  std::string Csv(bool heading) const;

  std::vector<Field> fields_;
};

// Prints records as they come: a JSON array, or CSV under the heading of `blank`.
class RecordPrinter {
 public:
  // With no end, JSON is an object on each line.
  enum Length { kFinite, kEndless };

  RecordPrinter(Format format, const Record& blank, Length length = kFinite)
      : format_(format), length_(length), heading_(blank.CsvHeading()) {}

  void Print(const Record& record);
  // Not called after a failure, so that cut-off JSON cannot pass for a whole answer.
  void Finish() const;

 private:
  const Format format_;
  const Length length_;
  const std::string heading_;
  bool started_ = false;
};

// Prints one record: a JSON object, or a CSV line under its heading.
void PrintRecord(Format format, const Record& record);

// Prints `make(row)` for each row, or the first `count`.
template <typename Rows, typename Make>
void PrintRecords(Format format, const Rows& rows, Make make, int count = INT32_MAX) {
  RecordPrinter printer(format, make(typename Rows::value_type()));
  for (const auto& row : rows) {
    if (count-- == 0) break;
    printer.Print(make(row));
  }
  printer.Finish();
}

}  // namespace steptrace
