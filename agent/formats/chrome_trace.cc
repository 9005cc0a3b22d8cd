#include "agent/formats/chrome_trace.h"

#include <re2/re2.h>
#include <simdjson.h>

#include <algorithm>

#include "agent/formats/json_repair.h"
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

void ReadDevices(std::string_view json, pb::CaptureDetails& details) {
  simdjson::dom::parser parser;
  simdjson::dom::array devices;
  if (parser.parse(std::string(json)).get(devices) != simdjson::SUCCESS) return;
  for (const simdjson::dom::element device : devices) {
    int64_t number = 0;
    if (device["id"].get(number) != simdjson::SUCCESS || number < 0 || number >= 2 * kFirstTpu)
      continue;
    pb::CaptureDetails::Gpu& gpu = *details.add_gpus();
    gpu.set_index(static_cast<int32_t>(number));
    std::string_view name;
    if (device["name"].get(name) == simdjson::SUCCESS) gpu.set_name(std::string(name));
    if (device["totalGlobalMem"].get(number) == simdjson::SUCCESS) gpu.set_memory_bytes(number);
  }
}

// These members are Kineto's. Other readers write what they know under the same names.
void ReadHeader(const ChromeFile& file, CaptureDraft& draft) {
  const auto text_of = [&](std::string_view key) {
    const std::string_view json = file.Find(key);
    return json.starts_with('"') ? Printable(json::StringContent(json)) : "";
  };
  draft.capture.set_host(text_of("host_name"));
  draft.job = text_of("PT_PROFILER_JOB_NAME");
  ReadDevices(file.Find("deviceProperties"), draft.details);

  // By pattern, because a rank must be found even where what stands beside it is damaged.
  const std::string distributed = json::StringContent(file.Find("distributedInfo"));
  static const RE2 rank(R"("rank"\s*:\s*"?(\d{1,9})\b)");
  static const RE2 world_size(R"("world_size"\s*:\s*"?(\d{1,9})\b)");
  uint32_t number = 0;
  if (RE2::PartialMatch(distributed, rank, &number)) {
    draft.capture.set_rank(number);
    draft.capture.set_rank_source(pb::RANK_SOURCE_TRACE);
  }
  if (RE2::PartialMatch(distributed, world_size, &number)) draft.details.set_world_size(number);

  size_t header_bytes = 0;
  for (const pb::Field& member : file.header) {
    if (member.key() == "steptrace" || header_bytes + member.ByteSizeLong() > kMaxStoredHeaderBytes)
      continue;
    header_bytes += member.ByteSizeLong();
    *draft.details.add_header() = member;
  }
}

}  // namespace

absl::Status ReadChromeTrace(InputWindow& input, const ReadContext& context, Drafts& drafts) {
  CaptureDraft draft;
  ASSIGN_OR_RETURN(const ChromeFile file,
                   ReadChromeJson(input, draft.table, context.options.threads));
  if (draft.table.shape_count() == 0) {
    if (file.cut) return absl::UnavailableError("it ends before its first event");
    if (file.Find("schemaVersion").empty() || !file.has_events_array) {
      return absl::UnimplementedError("it is JSON, but holds no trace events");
    }
    return absl::FailedPreconditionError("the profiler recorded no events in it");
  }
  if (FinishExport(file, context, draft, drafts)) return absl::OkStatus();
  FinishChromeTrace(file, context, draft);
  drafts.push_back(std::move(draft));
  return absl::OkStatus();
}

void FinishChromeTrace(const ChromeFile& file, const ReadContext& context, CaptureDraft& draft) {
  EventTable& table = draft.table;
  ReadHeader(file, draft);
  if (!InterpretTf1(file, context, draft) && !InterpretXla(file, context, draft) &&
      !InterpretKineto(file, context, draft)) {
    InterpretPlainChrome(context, draft);
  }
  if (file.cut && !file.open_ended) table.AddDamage({pb::FLAW_FILE_CUT});
  const std::optional<int64_t> base = TimeBase(file);
  table.Settle(base);
  draft.details.set_base_ns(base.value_or(0));

  pb::Capture& capture = draft.capture;
  const bool xla = draft.details.format() == "xla";
  capture.set_clock(table.extent().start >= kEarliestEpochNs ? pb::CLOCK_EPOCH
                                                             : pb::CLOCK_RELATIVE);
  capture.set_family(xla ? XlaFamily(table) : table.first_digest());
  capture.set_replaceable(xla || file.cut);
  draft.unfinished = file.cut;
  draft.id = Hash(fmt::format("{} {} {} {} {}", table.digest(), base.value_or(0),
                              file.cut && !file.open_ended, capture.rank(), capture.host()));
}

}  // namespace steptrace
