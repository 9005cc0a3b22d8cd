// Turns a log's text into steps and findings.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_set.h"
#include "agent/logs/log_captures.h"
#include "agent/logs/log_rules.h"

namespace steptrace {

// What it gives does not depend on how the text is divided. Not thread-safe.
class LogReader {
 public:
  // `name` is the log's file name. The rules must outlive the reader.
  LogReader(const LogRules& rules, const std::string& name) : rules_(rules), captures_(name) {}

  void Feed(std::string_view bytes);
  // The log has ended, so a last line counts even with no line break.
  void Finish();
  // What was found since the last call.
  Drafts Take() { return captures_.Take(); }

 private:
  // `overwritten` is for text that ends in a carriage return, as a progress bar's does.
  void ReadLine(std::string_view raw, bool overwritten);
  void Act(const LogMatch& match, const LogLine& line);
  void AddStep(const LogMatch& match, const LogLine& line);
  void AddPlan(const LogMatch& match, const LogLine& line);
  void EndEpoch(const LogLine& line);
  pb::Finding FindingOf(const LogMatch& match) const;

  const LogRules& rules_;
  LogCaptures captures_;
  std::string unfinished_;
  std::string buffer_;
  uint64_t line_number_ = 1;

  // The progress bar, if one was drawn on the line before, or on this one.
  std::optional<LoggedRow> progress_;
  uint64_t lines_since_progress_ = 0;
  std::optional<int64_t> open_epoch_;
  int64_t latest_epoch_ = -1;
  std::optional<int32_t> first_gpu_;
  pb::Finding::Plan plan_;
  // Of the devices and placements that were reported, which logs repeat many times.
  absl::flat_hash_set<uint64_t> reported_;
};

}  // namespace steptrace
