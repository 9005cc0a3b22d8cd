// Files a log's steps and findings into captures, by rank and restart.
//
// A capture's id is a hash of the log up to the line that opened it, and its steps and findings are
// numbered in order. So reading a log again, after it has grown or not, gives the same records.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "agent/formats/format.h"
#include "agent/logs/log_line.h"

namespace steptrace {

// What a line says of one or more steps.
struct LoggedRow {
  std::optional<int64_t> number;
  std::optional<uint64_t> covers;
  std::optional<double> step_ns;
  std::optional<double> total_ns;
  // With its readings, epoch and memory.
  pb::Step step;
};

class LogCaptures {
 public:
  // `name` is the log's file name.
  explicit LogCaptures(const std::string& name);

  // Call it for each line that is not blank, before adding what the line gives.
  void Advance(std::string_view raw_line);

  void AddRow(LoggedRow row, const LogLine& line);
  void AddFinding(pb::Finding finding, const LogLine& line);

  // The next row of each rank opens a new attempt, unless its own number says otherwise.
  void Restart();

  // Lets go of the rows that were waiting for the next.
  void Finish();
  // What was added since the last call.
  Drafts Take();

 private:
  struct Capture {
    uint64_t id;
    pb::Capture capture;
    uint32_t steps_taken = 0;
    uint32_t findings_taken = 0;
    std::vector<pb::Step> steps;
    std::vector<pb::Finding> findings;
  };
  // One rank's rows since it last restarted.
  struct Stream {
    Capture* capture = nullptr;
    std::optional<int64_t> last;
    std::optional<int64_t> before_last;
    std::optional<int64_t> last_time_ns;
    int64_t clock_ns = 0;
    bool restarting = false;
    // A first row, until the second shows how many steps a row covers.
    std::optional<LoggedRow> waiting;
  };

  Capture& Open(uint64_t id, std::optional<uint32_t> rank);
  static void Store(LoggedRow row, Stream& stream);

  std::string name_;
  uint64_t hash_ = 0;
  std::vector<std::unique_ptr<Capture>> captures_;
  std::map<std::optional<uint32_t>, Stream> streams_;
  // For findings while no row has come.
  Capture* preamble_ = nullptr;
  bool preamble_has_incident_ = false;
};

}  // namespace steptrace
