// Chrome trace JSON, as Perfetto reads it. agent/formats/exported.cc reads it back.
#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "query/export_writer.h"
#include "trace/text.h"

namespace steptrace {
namespace {

// Keeps the flows of different parts apart. Ids stay exact in a double for 8,192 parts.
constexpr int kIdBits = 40;

void AppendInteger(int64_t number, std::string& out) {
  const fmt::format_int digits(number);
  out.append(digits.data(), digits.size());
}

void AppendMicroseconds(int64_t ns, std::string& out) {
  if (ns < 0) out += '-';
  AppendInteger(std::abs(ns / 1000), out);
  if (const auto rest = static_cast<int>(std::abs(ns % 1000))) {
    out.append({'.', static_cast<char>('0' + rest / 100), static_cast<char>('0' + rest / 10 % 10),
                static_cast<char>('0' + rest % 10)});
  }
}

// An event's text, with gaps for its times and values.
struct Pattern {
  struct Gap {
    std::string before;
    uint32_t value;
    int64_t added;
  };

  std::string head;
  std::vector<Gap> gaps;
  std::string tail;
};

class ChromeWriter : public ExportWriter {
 public:
  ChromeWriter(std::span<const ExportPart> parts, std::string& out)
      : parts_(parts), out_(out), processes_(parts.size()) {
    base_ns_ = parts.size() == 1 ? parts[0].details.base_ns() : kTimeLimit;
    for (size_t part = 0; parts.size() > 1 && part < parts.size(); ++part) {
      const pb::Capture& first = parts[part].captures[0]->state.capture();
      // Small times stay exact in programs that read them as doubles.
      base_ns_ = std::min(base_ns_, first.clock() == pb::CLOCK_EPOCH
                                        ? (first.start_ns() / kSecond - 1) * kSecond
                                        : 0);
    }
    out_ += '{';
    if (parts.size() == 1) out_ += HeaderOf(parts[0]);
    if (out_.size() > 1) out_ += ",\n";
    if (base_ns_ != 0) out_ += fmt::format("\"baseTimeNanoseconds\": {},\n", base_ns_);
    out_ += "\"traceEvents\": [";
  }

  void Add(size_t part, const BlockEvents& block, const std::vector<bool>& wanted) override {
    std::vector<std::optional<Pattern>> patterns(block.shapes.size());
    const std::vector<uint32_t> widths = block.Widths();
    const int64_t shift_ns = std::clamp(parts_[part].shift_ns - base_ns_, -kTimeLimit, kTimeLimit);
    const Value* values = block.values.data();
    for (size_t at = 0; at < block.events.size(); values += widths[block.events[at++].shape]) {
      if (!wanted[at]) continue;
      const BlockEvents::Event& event = block.events[at];
      const pb::Shape& shape = *block.shapes[event.shape].shape;
      if (!patterns[event.shape]) patterns[event.shape] = PatternOf(part, shape);
      const Pattern& pattern = *patterns[event.shape];
      Separate();
      out_ += pattern.head;
      if (shape.has_start()) AppendMicroseconds(event.start_ns + shift_ns, out_);
      if (shape.has_duration()) AppendMicroseconds(event.duration_ns, out_.append(",\"dur\":"));
      for (const Pattern::Gap& gap : pattern.gaps) {
        out_ += gap.before;
        const Value value = values[gap.value];
        if (IsText(value)) {
          out_ += block.texts[TextIndex(value)];
        } else {
          AppendInteger(value ^ gap.added, out_);
        }
      }
      out_ += pattern.tail;
    }
  }

  void Finish() override {
    std::string described;
    for (size_t part = 0; part < parts_.size(); ++part) {
      described += fmt::format("{}{{{}}}", part == 0 ? "" : ",\n", fmt::join(Describe(part), ", "));
    }
    out_ += fmt::format("\n],\n\"steptrace\": [{}]}}\n", described);
  }

 private:
  struct Process {
    size_t id;
    bool named = false;
  };

  void Separate() { out_ += std::exchange(started_, true) ? ",\n" : "\n"; }

  static std::string HeaderOf(const ExportPart& part) {
    std::string members;
    for (const pb::Field& member : part.details.header()) {
      if (member.key() == "baseTimeNanoseconds") continue;
      members += fmt::format("{}{}: {}", members.empty() ? "" : ",\n", JsonString(member.key()),
                             member.json());
    }
    return members;
  }

  // Also names the processes that the trace did not, so that each shows its rank.
  std::vector<std::string> Describe(size_t part) {
    const Roster::Entry& first = *parts_[part].captures[0];
    const pb::Capture& capture = first.state.capture();
    std::vector<std::string> members = {fmt::format(
        R"("capture": "{:x}", "family": "{:x}")",
        capture.has_copy_of() ? capture.copy_of() : first.state.id(), capture.family())};
    if (parts_.size() > 1 || capture.rank_source() != pb::RANK_SOURCE_NONE)
      members.push_back(fmt::format("\"rank\": {}", first.rank));
    if (!capture.host().empty()) members.push_back("\"host\": " + JsonString(capture.host()));
    if (capture.numbered() && first.state.steps() == 1)
      members.push_back(fmt::format("\"step\": {}", first.state.first_step()));
    if (capture.simulated()) members.emplace_back("\"simulated\": true");
    if (parts_.size() == 1) return members;
    std::vector<std::string> pids;
    const std::string label = LabelOf(parts_, part);
    for (const auto& [original, process] : processes_[part]) {
      pids.push_back(fmt::format("\"{}\": {}", process.id, original.empty() ? "null" : original));
      if (process.named) continue;
      Separate();
      out_ += fmt::format(R"({{"ph":"M","name":"process_name","pid":{},"args":{{"name":{}}}}})",
                          process.id, JsonString(label + std::string(Unquoted(original))));
    }
    members.push_back(fmt::format(R"("label": {}, "pids": {{{}}}, "header": {{{}}})",
                                  JsonString(label), fmt::join(pids, ", "),
                                  HeaderOf(parts_[part])));
    return members;
  }

  Pattern PatternOf(size_t part, const pb::Shape& shape) {
    const bool shared = parts_.size() > 1;
    const bool names_process = shared && shape.phase() == "M" && shape.name() == "process_name";
    std::string process = shape.process();
    if (shared) {
      const auto [entry, is_new] =
          processes_[part].try_emplace(process, Process{process_count_ + 1});
      process_count_ += is_new;
      entry->second.named |= names_process;
      process = std::to_string(entry->second.id);
    }
    Pattern pattern = {"{\"ph\":" + JsonString(shape.phase())};
    if (!shape.category().empty()) pattern.head += ",\"cat\":" + JsonString(shape.category());
    if (!shape.name().empty() || shape.phase() != "E")
      pattern.head += ",\"name\":" + JsonString(shape.name());
    if (!process.empty()) pattern.head += ",\"pid\":" + process;
    if (!shape.thread().empty()) pattern.head += ",\"tid\":" + shape.thread();
    if (shape.has_start()) pattern.head += ",\"ts\":";

    const bool links = shape.phase().find_first_of("stfbneSTpF") == 0;
    bool in_args = false;
    for (const bool outer : {true, false}) {
      uint32_t value = 0;
      for (const pb::Field& field : shape.fields()) {
        const uint32_t own_value = std::exchange(value, value + field.json().empty());
        if (field.outer() != outer) continue;
        pattern.tail += outer || std::exchange(in_args, true) ? "," : ",\"args\":{";
        pattern.tail += JsonString(field.key()) + ':';
        const int64_t added =
            outer && links && field.key() == "id" ? static_cast<int64_t>(part) << kIdBits : 0;
        if (field.json().empty()) {
          pattern.gaps.push_back({std::exchange(pattern.tail, ""), own_value, added});
        } else if (const auto number = ParseInteger(field.json())) {
          AppendInteger(*number ^ added, pattern.tail);
        } else if (names_process && field.key() == "name" && field.json().starts_with('"')) {
          pattern.tail += '"' + LabelOf(parts_, part) + field.json().substr(1);
        } else {
          pattern.tail += field.json();
        }
      }
    }
    pattern.tail += in_args ? "}}" : "}";
    return pattern;
  }

  const std::span<const ExportPart> parts_;
  std::string& out_;
  int64_t base_ns_ = 0;
  bool started_ = false;
  // For each part, by the id that the trace gave.
  std::vector<std::map<std::string, Process>> processes_;
  size_t process_count_ = 0;
};

}  // namespace

std::string LabelOf(std::span<const ExportPart> parts, size_t part) {
  if (parts.size() == 1) return "";
  const Roster::Entry& capture = *parts[part].captures[0];
  return fmt::format("rank {}{}: ", capture.rank,
                     capture.attempt > 1 ? fmt::format(", attempt {}", capture.attempt) : "");
}

std::unique_ptr<ExportWriter> MakeChromeWriter(std::span<const ExportPart> parts,
                                               std::string& out) {
  return std::make_unique<ChromeWriter>(parts, out);
}

}  // namespace steptrace
