#include "agent/formats/chrome_trace.h"

#include <algorithm>

#include "trace/status.h"
#include "trace/text.h"

namespace steptrace {
namespace {

// 1998. Times since boot, or since Kineto's base, come nowhere near it.
constexpr int64_t kEarliestEpochNs = 900'000'000 * kSecond;
constexpr size_t kMaxStoredHeaderBytes = size_t{1} << 20;

std::optional<int64_t> TimeBase(const ChromeFile& file) {
  // Some tools rewrite times to the epoch and leave the base in the file.
  if (file.first_start_ns >= kEarliestEpochNs) return std::nullopt;
  const std::optional<int64_t> base = ParseInteger(Unquoted(file.Find("baseTimeNanoseconds")));
  return base > 0 && base < kTimeLimit ? base : std::nullopt;
}

}  // namespace

absl::Status ReadChromeTrace(InputWindow& input, const KernelKinds& kinds, CaptureDraft& draft) {
  EventTable& table = draft.table;
  ASSIGN_OR_RETURN(const ChromeFile file, ReadChromeJson(input, table));
  if (table.shape_count() == 0) {
    if (file.cut) return absl::UnavailableError("it ends before its first event");
    if (file.Find("schemaVersion").empty() || !file.has_events_array) {
      return absl::UnimplementedError("it is JSON, but holds no trace events");
    }
    return absl::FailedPreconditionError("the profiler recorded no events in it");
  }
  if (!InterpretTf1(file, kinds, draft) && !InterpretKineto(file, kinds, draft)) {
    return absl::UnimplementedError(
        "it is a Chrome trace, but not from PyTorch's profiler or TensorFlow 1");
  }
  if (file.cut) table.AddDamage({pb::FLAW_FILE_CUT});
  const std::optional<int64_t> base = TimeBase(file);
  table.Settle(base);

  pb::Capture& capture = draft.capture;
  capture.set_clock(table.extent().start >= kEarliestEpochNs ? pb::CLOCK_EPOCH
                                                             : pb::CLOCK_RELATIVE);
  capture.set_family(table.first_digest());
  capture.set_replaceable(file.cut);
  draft.id = Hash(fmt::format("{} {} {} {} {}", table.digest(), base.value_or(0), file.cut,
                              capture.rank(), capture.host()));
  size_t header_bytes = 0;
  for (const pb::Field& member : file.header) {
    if (header_bytes + member.ByteSizeLong() > kMaxStoredHeaderBytes) continue;
    header_bytes += member.ByteSizeLong();
    *draft.details.add_header() = member;
  }
  return absl::OkStatus();
}

std::string_view FixedArgument(const pb::Shape& shape, std::string_view key) {
  for (const pb::Field& field : shape.fields()) {
    if (!field.outer() && field.key() == key) return field.json();
  }
  return {};
}

void GiveMeaning(std::string_view key, pb::Meaning meaning, pb::Shape& shape) {
  for (pb::Field& field : *shape.mutable_fields()) {
    if (!field.outer() && field.key() == key) field.set_meaning(meaning);
  }
}

}  // namespace steptrace
