// A log's line, without what terminals, launchers and web pages add to it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace steptrace {

struct LogLine {
  // `buffer` holds the text if escapes had to be taken out of it.
  LogLine(std::string_view raw, std::string& buffer);

  // Its time, for taking differences only: a log gives no time zone, and may give no year. Times
  // with no year are far apart unless they are in the same month.
  std::optional<int64_t> LocalTimeNs() const;

  std::string_view text;
  std::optional<uint32_t> rank;
};

}  // namespace steptrace
