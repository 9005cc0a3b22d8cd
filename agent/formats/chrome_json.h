// Reads the Chrome trace container, whoever wrote it, without interpreting its events.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "agent/formats/input_window.h"
#include "trace/event_table.h"

namespace steptrace {

// What a file holds besides its events.
struct ChromeFile {
  // Its top-level members, as valid JSON text.
  std::vector<pb::Field> header;
  // It ends before its last bracket.
  bool cut = false;
  // It is a bare list that stops after a whole event, which Chrome's format allows.
  bool open_ended = false;
  bool has_events_array = false;
  std::optional<int64_t> first_start_ns;

  // Empty if there is no such member.
  std::string_view Find(std::string_view key) const;
  void Add(const std::string& key, std::string json);
};

// Appends the events to `table`. Damage costs at most the event that it is in, and is noted in the
// table. Fails if the file cannot be read, is no trace, or passes a limit in docs/limits.md.
absl::StatusOr<ChromeFile> ReadChromeJson(InputWindow& input, EventTable& table, size_t threads);

}  // namespace steptrace
