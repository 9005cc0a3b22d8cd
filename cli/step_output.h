// Rows of steps as JSON, CSV and tables.
#pragma once

#include <map>
#include <span>
#include <string>

#include "cli/record.h"
#include "steptrace/v1/query.pb.h"
#include "trace/vocabulary.h"

namespace steptrace {

// In CSV, a step has a line for each of its devices.
class StepPrinter {
 public:
  StepPrinter(Format format, std::string job,
              RecordPrinter::Length length = RecordPrinter::kFinite);

  void Print(const pb::StepRow& row);
  void Finish() const { printer_.Finish(); }

 private:
  const Format format_;
  const std::string job_;
  RecordPrinter printer_;
};

// Ranks start a step in any order, and their clocks differ, so time alone would shuffle them.
void SortByStep(std::vector<pb::StepRow>& rows);

// The table, and under it the notes on its steps.
void PrintStepTable(std::span<const pb::StepRow> rows);

// The same, for rows that keep coming.
class GrowingStepTable {
 public:
  void Print(std::vector<pb::StepRow> rows);

 private:
  std::vector<size_t> widths_;
  std::map<pb::Flaw, size_t> footnotes_;
};

// "compute", "communication", and so on.
std::string_view KindName(pb::Role role);

// A line that says so, for a table of a simulated job.
void PrintSimulatedNotice();

}  // namespace steptrace
