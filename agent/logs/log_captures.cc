#include "agent/logs/log_captures.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include <bit>
#include <cmath>

#include "trace/text.h"

namespace steptrace {
namespace {

// Beyond this, a time between two lines is a clock that jumped or a month that changed.
constexpr double kLongestNs = 20.0 * 24 * 3600 * kSecond;

}  // namespace

LogCaptures::LogCaptures(const std::string& name) : name_(ValidUtf8(name)) {
  // A rotated log is still the same process's.
  static const RE2 rotation(R"((?:\.\d{1,3}|[-.]\d{4}-?\d\d-?\d\d)?(?:\.gz|\.zst)?$)");
  RE2::Replace(&name_, rotation, "");
}

void LogCaptures::Advance(std::string_view raw_line) {
  hash_ = (std::rotl(hash_, 23) ^ Hash(raw_line)) * 0x9E3779B97F4A7C15U;
}

LogCaptures::Capture& LogCaptures::Open(uint64_t id, std::optional<uint32_t> rank) {
  Capture& opened = *captures_.emplace_back(std::make_unique<Capture>());
  opened.id = id;
  opened.capture.set_family(id);
  opened.capture.set_logged(true);
  opened.capture.set_process(name_);
  opened.capture.set_rank(rank.value_or(0));
  if (rank) opened.capture.set_rank_source(pb::RANK_SOURCE_TRACE);
  return opened;
}

void LogCaptures::AddRow(LoggedRow row, const LogLine& line) {
  Stream& stream = streams_[line.rank];
  const bool numbered = row.number.has_value();
  // Ranks with no prefix repeat each other's lines, and can be a line apart.
  const bool restarted =
      stream.last && (stream.capture->capture.numbered()
                          ? numbered && *row.number < stream.before_last.value_or(*stream.last)
                          : stream.restarting);
  if (stream.capture == nullptr || restarted) {
    if (stream.waiting) Store(*std::move(stream.waiting), stream);
    const uint32_t segment = restarted ? stream.capture->capture.segment() + 1 : 0;
    stream = {.capture = &Open(hash_, line.rank), .clock_ns = stream.clock_ns};
    stream.capture->capture.set_segment(segment);
    stream.capture->capture.set_numbered(numbered);
  }
  if (!stream.capture->capture.numbered()) {
    row.number = stream.last.value_or(0) + static_cast<int64_t>(row.covers.value_or(1));
  } else if (!numbered) {
    for (pb::Reading& reading : *row.step.mutable_logged()->mutable_readings()) {
      pb::Finding finding;
      finding.mutable_reading()->Swap(&reading);
      AddFinding(std::move(finding), line);
    }
    return;
  } else if (row.number <= stream.last) {
    return;
  } else if (!row.covers && (stream.last || *row.number <= 1)) {
    row.covers = stream.last ? *row.number - *stream.last : 1;
  }

  if (!row.step_ns && !row.total_ns) {
    const std::optional<int64_t> now = line.LocalTimeNs();
    if (now && stream.last_time_ns) row.total_ns = static_cast<double>(*now - *stream.last_time_ns);
    stream.last_time_ns = now;
  } else {
    stream.last_time_ns.reset();
  }
  if (stream.waiting) {
    // A run from the start logs its first line after one interval. Otherwise, it was resumed.
    if (static_cast<uint64_t>(*stream.waiting->number) == row.covers)
      stream.waiting->covers = row.covers;
    Store(*std::exchange(stream.waiting, std::nullopt), stream);
  }
  const bool waits = !stream.last && !row.covers && stream.capture->capture.numbered();
  stream.before_last = std::exchange(stream.last, row.number);
  if (waits) {
    stream.waiting = std::move(row);
  } else {
    Store(std::move(row), stream);
  }
}

void LogCaptures::Store(LoggedRow row, Stream& stream) {
  pb::Step& step = stream.capture->steps.emplace_back(std::move(row.step));
  step.set_number(*row.number);
  step.set_source(pb::STEP_SOURCE_LOG);
  step.mutable_logged();
  if (row.covers) step.mutable_logged()->set_covers(std::min(*row.covers, uint64_t{1} << 39));
  const auto covers = static_cast<double>(row.covers.value_or(1));
  if (!row.step_ns && row.total_ns && row.covers) row.step_ns = *row.total_ns / covers;
  if (row.step_ns >= 1 && *row.step_ns * covers < kLongestNs) {
    step.mutable_logged()->set_timed(true);
    step.set_duration_ns(std::llround(*row.step_ns));
  }
  // No start is known. This one keeps the rows in order, and apart by what time they are known to
  // take.
  const int64_t covered_ns =
      std::max<int64_t>(step.duration_ns() * static_cast<int64_t>(covers), 1);
  stream.clock_ns = std::min(stream.clock_ns + covered_ns, kTimeLimit / 2);
  step.set_start_ns(stream.clock_ns - std::max<int64_t>(step.duration_ns(), 1));
}

void LogCaptures::AddFinding(pb::Finding finding, const LogLine& line) {
  if (!finding.has_rank() && line.rank) finding.set_rank(*line.rank);
  auto stream = streams_.find(line.rank);
  if (stream == streams_.end()) stream = streams_.begin();
  if (stream != streams_.end()) {
    if (stream->second.last) finding.set_step(*stream->second.last);
    stream->second.capture->findings.push_back(std::move(finding));
    return;
  }
  // Two runs of one script can start with the very same lines. The file's name tells them apart,
  // and failing that, how they fail.
  if (preamble_ == nullptr || (finding.has_incident() && !preamble_has_incident_)) {
    preamble_ = &Open(finding.has_incident() ? ~hash_ : Hash(fmt::format("{} {}", hash_, name_)),
                      std::nullopt);
  }
  preamble_has_incident_ = preamble_has_incident_ || finding.has_incident();
  preamble_->findings.push_back(std::move(finding));
}

void LogCaptures::Restart() {
  for (auto& [rank, stream] : streams_) stream.restarting = true;
}

void LogCaptures::Finish() {
  for (auto& [rank, stream] : streams_) {
    if (stream.waiting) Store(*std::exchange(stream.waiting, std::nullopt), stream);
  }
}

Drafts LogCaptures::Take() {
  Drafts drafts;
  for (const std::unique_ptr<Capture>& source : captures_) {
    if (source->steps.empty() && source->findings.empty()) continue;
    CaptureDraft& draft = drafts.emplace_back();
    draft.id = source->id;
    draft.capture = source->capture;
    draft.details.set_format("log");
    draft.first_logged_step = source->steps_taken;
    draft.first_finding = source->findings_taken;
    source->steps_taken += static_cast<uint32_t>(source->steps.size());
    source->findings_taken += static_cast<uint32_t>(source->findings.size());
    draft.logged_steps.swap(source->steps);
    draft.findings.swap(source->findings);
  }
  return drafts;
}

}  // namespace steptrace
