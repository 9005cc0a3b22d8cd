// Rows of steps as JSON, CSV and tables.
#pragma once

#include <span>
#include <string>

#include "cli/record.h"
#include "steptrace/v1/query.pb.h"
#include "trace/vocabulary.h"

namespace steptrace {

// In CSV, a step has a line for each of its devices.
class StepPrinter {
 public:
  StepPrinter(Format format, std::string job);

  void Print(const pb::StepRow& row);
  void Finish() const { printer_.Finish(); }

 private:
  const Format format_;
  const std::string job_;
  RecordPrinter printer_;
};

// The table, and under it the notes on its steps.
void PrintStepTable(std::span<const pb::StepRow> rows);

// "compute", "communication", and so on.
std::string_view KindName(pb::Role role);

// A line that says so, for a table of a simulated job.
void PrintSimulatedNotice();

}  // namespace steptrace
