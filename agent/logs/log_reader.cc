#include "agent/logs/log_reader.h"

#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/time/time.h"
#include "trace/status.h"
#include "trace/text.h"

namespace steptrace {
namespace {

// The start of a longer line is all that is read.
constexpr size_t kMaxLineBytes = size_t{16} << 10;
constexpr size_t kMaxTextBytes = 1000;

std::string TextOf(const LogMatch& match, Group group) {
  return ValidUtf8(match.Text(group).substr(0, kMaxTextBytes));
}

std::optional<int64_t> Whole(const LogMatch& match, Group group, double unit = 1) {
  const double number = match.Number(group).value_or(-1) * unit;
  return number >= 0 && number < 0x1p60 ? std::optional(std::llround(number)) : std::nullopt;
}

std::optional<int64_t> Bytes(const LogMatch& match, Group gib, Group mib) {
  const std::optional<int64_t> bytes = Whole(match, gib, 0x1p30);
  return bytes ? bytes : Whole(match, mib, 0x1p20);
}

// "3", "GPU:3", "tpu:0" or "cpu:0".
std::optional<int32_t> DeviceOfText(std::string_view text) {
  const int kind = text.empty() ? 0 : absl::ascii_tolower(text[0]);
  if (kind == 'c') return kHost;
  const int64_t index = ParseInteger(text.substr(text.rfind(':') + 1)).value_or(-1);
  if (index < 0 || index >= kSomeGpu) return std::nullopt;
  return static_cast<int32_t>(index) + (kind == 't' ? kFirstTpu : 0);
}

std::optional<double> StepNs(const LogMatch& match) {
  if (const auto seconds = match.Number(Group::kStepS)) return *seconds * 1e9;
  if (const auto milliseconds = match.Number(Group::kStepMs)) return *milliseconds * 1e6;
  if (const auto rate = match.Number(Group::kRate)) return *rate > 0 ? 1e9 / *rate : 0;
  absl::Duration time;
  if (match.Text(Group::kStepTime).empty() ||
      !absl::ParseDuration(std::string(match.Text(Group::kStepTime)), &time))
    return std::nullopt;
  return absl::ToDoubleNanoseconds(time);
}

// Calls `visit(name, value)` for each "name: 1.5", "'name': 1.5" or "name = 1.5" in the text.
template <typename Visit>
void ForEachPair(std::string_view text, Visit visit) {
  for (size_t at = 0; (at = text.find_first_of(":=", at)) != std::string_view::npos; ++at) {
    std::string_view name = text.substr(0, at);
    name = name.substr(0, name.find_last_not_of(" '\"") + 1);
    name.remove_prefix(name.find_last_of(" '\",{[") + 1);
    std::string_view value =
        text.substr(std::min(text.find_first_not_of(" '\"", at + 1), text.size()));
    value = value.substr(0, value.find_first_of(" ,'\"}"));
    if (const auto number = ParseLoggedNumber(value); number && !name.empty()) visit(name, *number);
  }
}

std::vector<pb::Reading> ReadingsOf(const LogMatch& match) {
  std::vector<pb::Reading> readings;
  const auto add = [&](std::string_view name, double value) {
    readings.emplace_back().set_name(ValidUtf8(name));
    readings.back().set_value(value);
  };
  for (const auto& [name, text] : match.others) {
    if (const std::optional<double> value = ParseLoggedNumber(text)) add(name, *value);
  }
  ForEachPair(match.Text(Group::kReadings), add);
  ForEachPair(match.Text(Group::kEvalReadings), [&](std::string_view name, double value) {
    add(fmt::format("eval_{}", name), value);
  });
  return readings;
}

// Sets the peaks of a pb::DeviceFigures or a pb::Finding::Memory. False if the match has none.
template <typename Message>
bool SetPeaks(const LogMatch& match, Message& peaks) {
  if (const auto bytes = Bytes(match, Group::kAllocatedGib, Group::kAllocatedMib))
    peaks.set_peak_allocated_bytes(*bytes);
  if (const auto bytes = Bytes(match, Group::kReservedGib, Group::kReservedMib))
    peaks.set_peak_reserved_bytes(*bytes);
  return peaks.has_peak_allocated_bytes() || peaks.has_peak_reserved_bytes();
}

}  // namespace

void LogReader::Feed(std::string_view bytes) {
  for (size_t newline = 0; !bytes.empty();
       bytes.remove_prefix(std::min(newline + 1, bytes.size()))) {
    newline = std::min(bytes.find('\n'), bytes.size());
    const bool ended = newline < bytes.size();
    std::string_view rest = bytes.substr(0, newline);
    if (!unfinished_.empty()) rest = unfinished_.append(rest);
    // A carriage return at the very end is, or may yet be, part of the line break.
    const size_t last_text = rest.find_last_not_of('\r') + 1;
    size_t start = 0;
    for (size_t at = 0; (at = rest.find('\r', start)) < last_text; start = at + 1) {
      ReadLine(rest.substr(start, at - start), true);
    }
    const std::string_view line =
        rest.substr(start, std::min(last_text - std::min(start, last_text), kMaxLineBytes));
    if (ended) {
      ReadLine(line, false);
      ++line_number_;
      unfinished_.clear();
    } else {
      unfinished_ = std::string(line) + (rest.ends_with('\r') ? "\r" : "");
    }
  }
}

void LogReader::Finish() {
  if (!unfinished_.empty()) Feed("\n");
  captures_.Finish();
}

void LogReader::ReadLine(std::string_view raw, bool overwritten) {
  raw = raw.substr(0, kMaxLineBytes);
  const LogLine line(raw, buffer_);
  if (line.text.empty()) return;
  captures_.Advance(raw);
  ++lines_since_progress_;
  rules_.Match(line.text, [&](const LogMatch& match) {
    // Keras draws an epoch's last line twice, before and after validation.
    if (!overwritten || match.action != Action::kEpochSteps) Act(match, line);
  });
}

pb::Finding LogReader::FindingOf(const LogMatch& match) const {
  pb::Finding finding;
  finding.set_line(line_number_);
  if (const auto rank = Whole(match, Group::kRank); rank < 10'000'000 && rank)
    finding.set_rank(static_cast<uint32_t>(*rank));
  const bool needs_device = match.action == Action::kMemory || match.action == Action::kDevice ||
                            match.action == Action::kPlanned;
  const int32_t unnamed =
      match.action == Action::kPlanned ? first_gpu_.value_or(kSomeGpu) : kSomeGpu;
  const int32_t device =
      DeviceOfText(match.Text(Group::kDevice)).value_or(needs_device ? unnamed : kHost);
  if (device != kHost) finding.set_gpu(device);
  return finding;
}

void LogReader::Act(const LogMatch& match, const LogLine& line) {
  pb::Finding finding = FindingOf(match);
  switch (match.action) {
    case Action::kProgress:
      progress_ = {.number = Whole(match, Group::kStep), .step_ns = StepNs(match)};
      lines_since_progress_ = 0;
      return;
    case Action::kStep:
      return AddStep(match, line);
    case Action::kEpochSteps:
      // Evaluation and prediction draw the same bar, outside any epoch.
      if (!open_epoch_ ||
          (!match.Text(Group::kOf).empty() && match.Text(Group::kOf) != match.Text(Group::kCovers)))
        return;
      AddStep(match, line);
      return EndEpoch(line);
    case Action::kEpochBegin: {
      const int64_t epoch = Whole(match, Group::kEpoch).value_or(open_epoch_.value_or(0) + 1);
      if (epoch == open_epoch_) return;
      // A higher number shows that the last one finished. A lower one is a restart.
      if (open_epoch_ < epoch) EndEpoch(line);
      if (epoch <= std::exchange(latest_epoch_, epoch)) captures_.Restart();
      finding.set_epoch_begun(open_epoch_.emplace(epoch));
      break;
    }
    case Action::kEpochEnd:
      return EndEpoch(line);
    case Action::kReading:
      for (pb::Reading& reading : ReadingsOf(match)) {
        finding.mutable_reading()->Swap(&reading);
        captures_.AddFinding(finding, line);
      }
      return;
    case Action::kMemory:
      if (!SetPeaks(match, *finding.mutable_memory())) return;
      break;
    case Action::kDevice:
      if (!first_gpu_ && finding.has_gpu()) first_gpu_ = finding.gpu();
      finding.mutable_device()->set_name(TextOf(match, Group::kName));
      if (const auto bytes = Whole(match, Group::kCapacityGib, 0x1p30))
        finding.mutable_device()->set_capacity_bytes(*bytes);
      if (!reported_.insert(~(Hash(finding.device().SerializeAsString()) + DeviceOf(finding)))
               .second)
        return;
      break;
    case Action::kPlacement:
      if (!reported_.insert(Hash(match.Text(Group::kName)) + DeviceOf(finding)).second) return;
      finding.set_placed_op(TextOf(match, Group::kName));
      break;
    case Action::kNet:
    case Action::kLayer:
    case Action::kPlanned:
      return AddPlan(match, line);
    case Action::kIncident:
      finding.mutable_incident()->set_kind(std::string(match.kind));
      finding.mutable_incident()->set_message(match.Text(Group::kMessage).empty()
                                                  ? ValidUtf8(line.text.substr(0, kMaxTextBytes))
                                                  : TextOf(match, Group::kMessage));
      break;
  }
  captures_.AddFinding(std::move(finding), line);
}

void LogReader::AddStep(const LogMatch& match, const LogLine& line) {
  LoggedRow row = {.number = Whole(match, Group::kStep), .step_ns = StepNs(match)};
  if (!row.number && progress_ && lines_since_progress_ <= 1)
    row = *std::exchange(progress_, std::nullopt);
  if (const auto covers = Whole(match, Group::kCovers); covers > 0 && covers < (int64_t{1} << 32))
    row.covers = *covers;
  if (const auto seconds = match.Number(Group::kTotalS)) row.total_ns = *seconds * 1e9;
  pb::LoggedStep& logged = *row.step.mutable_logged();
  if (const auto epoch = Whole(match, Group::kEpoch); epoch || open_epoch_)
    logged.set_epoch(epoch ? *epoch : *open_epoch_);
  for (pb::Reading& reading : ReadingsOf(match)) logged.add_readings()->Swap(&reading);
  if (pb::DeviceFigures device; SetPeaks(match, device)) {
    const int32_t gpu = DeviceOfText(match.Text(Group::kDevice)).value_or(kSomeGpu);
    if (gpu != kHost) device.set_gpu(gpu);
    row.step.add_devices()->Swap(&device);
  }
  captures_.AddRow(std::move(row), line);
}

// Caffe gives a running total after each layer.
void LogReader::AddPlan(const LogMatch& match, const LogLine& line) {
  if (match.action == Action::kLayer) return plan_.set_layer(TextOf(match, Group::kName));
  if (match.action == Action::kNet) {
    if (plan_.net_bytes() > 0) {
      const uint32_t next = plan_.net() + 1;
      plan_.Clear();
      plan_.set_net(next);
    }
    if (!match.Text(Group::kName).empty()) plan_.set_net_name(TextOf(match, Group::kName));
    return;
  }
  const std::optional<int64_t> total = Whole(match, Group::kBytes);
  if (!total) return;
  // A total that falls belongs to a net whose start the log does not show.
  if (*total < plan_.net_bytes()) {
    plan_.set_net(plan_.net() + 1);
    plan_.clear_net_name();
    plan_.clear_net_bytes();
  }
  plan_.set_layer_bytes(*total - plan_.net_bytes());
  plan_.set_net_bytes(*total);
  pb::Finding finding = FindingOf(match);
  *finding.mutable_plan() = plan_;
  captures_.AddFinding(std::move(finding), line);
}

void LogReader::EndEpoch(const LogLine& line) {
  if (!open_epoch_) return;
  pb::Finding finding;
  finding.set_line(line_number_);
  finding.set_epoch_finished(*std::exchange(open_epoch_, std::nullopt));
  captures_.AddFinding(std::move(finding), line);
}

}  // namespace steptrace
