#include "agent/logs/log_line.h"

#include <re2/re2.h>

#include <chrono>

#include "trace/text.h"
#include "trace/vocabulary.h"

namespace steptrace {
namespace {

constexpr std::string_view kDigits = "0123456789";

// Colour and cursor codes, and the backspaces that Keras rubs out its bar with.
std::string_view WithoutEscapes(std::string_view raw, std::string& buffer) {
  if (!raw.contains('\x1B') && !raw.contains('\b')) return raw;
  buffer.clear();
  for (size_t at = 0; at < raw.size(); ++at) {
    if (raw[at] == '\x1B' && raw.substr(at + 1).starts_with('[')) {
      for (at += 2; at < raw.size() && raw[at] < '@';) ++at;
    } else if (raw[at] != '\b') {
      buffer += raw[at];
    }
  }
  return buffer;
}

// Takes `before`, a number and `after` off the start of `text`.
std::optional<uint32_t> TakeNumbered(std::string_view before, std::string_view after,
                                     std::string_view& text) {
  if (!text.starts_with(before)) return std::nullopt;
  const size_t end = std::min(text.find_first_not_of(kDigits, before.size()), text.size());
  const std::optional<int64_t> number =
      ParseInteger(text.substr(before.size(), end - before.size()));
  if (!number || *number >= 10'000'000 || !text.substr(end).starts_with(after)) return std::nullopt;
  text.remove_prefix(end + after.size());
  return static_cast<uint32_t>(*number);
}

}  // namespace

LogLine::LogLine(std::string_view raw, std::string& buffer) : text(WithoutEscapes(raw, buffer)) {
  text = WithoutByteOrderMark(text);
  // A page that was saved as text has each line as a row of a table.
  if (text.starts_with("| ") && text.ends_with('|')) {
    text.remove_prefix(1);
    text = text.substr(0, text.size() - (text.ends_with("| |") ? 3 : 1));
  }
  // The innermost prefix counts: PyTorch's own gives the global rank, and torchrun's the local one.
  while (true) {
    text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
    if (text.empty() || (text[0] != '[' && !kDigits.contains(text[0]))) break;
    std::optional<uint32_t> found = TakeNumbered("[rank", "]:", text);
    for (const auto* stream : {"]<stdout>:", "]<stderr>:"}) {
      if (!found) found = TakeNumbered("[1,", stream, text);
    }
    // From `srun --label`.
    if (!found && !rank) found = TakeNumbered("", ": ", text);
    if (!found && !TakeNumbered("[default", "]:", text)) break;
    if (found) rank = found;
  }
  text = text.substr(0, text.find_last_not_of(" \t") + 1);
}

std::optional<int64_t> LogLine::LocalTimeNs() const {
  static const RE2 pattern(
      R"((?:(\d{4})-|^[IWE])(\d\d)-?(\d\d)[ T](\d\d):(\d\d):(\d\d)(?:[.,](\d{1,9}))?)",
      RE2::Latin1);
  std::string year;
  std::string fraction;
  int month = 0;
  int day = 0;
  int64_t hour = 0;
  int64_t minute = 0;
  int64_t second = 0;
  if (!RE2::PartialMatch(re2::StringPiece(text.data(), std::min<size_t>(text.size(), 80)), pattern,
                         &year, &month, &day, &hour, &minute, &second, &fraction)) {
    return std::nullopt;
  }
  const int full_year = year.empty() ? 2000 - month : std::clamp(std::stoi(year), 1970, 2100);
  const std::chrono::sys_days date = std::chrono::year(full_year) / month / day;
  fraction.resize(9, '0');
  return (((date.time_since_epoch().count() * 24 + hour) * 60 + minute) * 60 + second) * kSecond +
         std::stoll(fraction);
}

}  // namespace steptrace
