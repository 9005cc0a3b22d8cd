// A whole log, as one of the formats of a file.
#include "agent/formats/readers.h"
#include "agent/logs/log_reader.h"
#include "trace/status.h"

namespace steptrace {

// A log that was truncated while it was being written starts with a hole of zero bytes.
bool LooksLikeText(std::string_view head) {
  head.remove_prefix(std::min(head.find_first_not_of('\0'), head.size()));
  return !head.substr(0, 1024).contains('\0');
}

absl::Status ReadLog(InputWindow& input, const ReadContext& context, Drafts& drafts) {
  if (context.options.log_rules == nullptr) {
    return absl::UnimplementedError("it is not a trace. If it is a log, follow it with --tail");
  }
  const bool lists_traces =
      input.text().contains("trace.json") || input.text().contains(".xplane.pb");
  LogReader reader(*context.options.log_rules, context.path.filename().string());
  for (reader.Feed(input.text()); !input.at_last(); reader.Feed(input.text())) {
    input.ConsumeTo(input.end());
    RETURN_IF_ERROR(input.Extend());
  }
  // Unlike a trace, a log does not show by itself that it is unfinished.
  if (input.cut()) {
    return absl::DataLossError(
        "its compressed data is cut short or runs into something else. To import the part that is "
        "sound, unpack it");
  }
  reader.Finish();
  for (CaptureDraft& draft : reader.Take()) drafts.push_back(std::move(draft));
  if (!drafts.empty()) return absl::OkStatus();
  return absl::UnimplementedError(
      lists_traces
          ? "it is not a trace, but text that only names trace files, as a listing does. Import "
            "the files themselves"
          : "it is not a trace, and no line of it matches a log rule. --log-rules adds rules");
}

}  // namespace steptrace
