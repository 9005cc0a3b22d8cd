// The data of the timelines-chart library: a group for each process, and a line for each thread.
#include <fmt/core.h>

#include <map>

#include "query/export_writer.h"
#include "trace/quantities.h"
#include "trace/text.h"

namespace steptrace {
namespace {

class ChartWriter : public ExportWriter {
 public:
  ChartWriter(std::span<const ExportPart> parts, std::string& out) : parts_(parts), out_(out) {}

  void Add(size_t part, const BlockEvents& block, const std::vector<bool>& wanted) override {
    const std::vector<uint32_t> widths = block.Widths();
    const Value* values = block.values.data();
    for (size_t at = 0; at < block.events.size(); values += widths[block.events[at++].shape]) {
      const BlockEvents::Event& event = block.events[at];
      const pb::Shape& shape = *block.shapes[event.shape].shape;
      const bool names_track = shape.name() == "process_name" || shape.name() == "thread_name";
      if (!wanted[at] || (!shape.has_duration() && !names_track)) continue;
      Group& group = groups_[{part, shape.process()}];
      if (!shape.has_duration()) {
        (shape.name() == "process_name" ? group.name : group.lines[shape.thread()].name) =
            Find("name", shape, block, values);
        continue;
      }
      const std::string val = Find("val", shape, block, values);
      const int64_t start_ns = event.start_ns + parts_[part].shift_ns;
      std::string& spans = group.lines[shape.thread()].spans;
      spans += fmt::format(R"({}{{"timeRange":["{}","{}"],"val":{}}})", spans.empty() ? "" : ",\n",
                           Rfc3339(start_ns), Rfc3339(start_ns + event.duration_ns),
                           val.empty() ? JsonString(shape.name()) : val);
    }
  }

  void Finish() override {
    out_ += '[';
    const char* before_group = "";
    for (const auto& [key, group] : groups_) {
      const char* before_line = nullptr;
      for (const auto& [thread, line] : group.lines) {
        if (line.spans.empty()) continue;
        if (before_line == nullptr) {
          out_ += fmt::format(R"({}{{"group":"{}{}","data":[)", std::exchange(before_group, ",\n"),
                              LabelOf(parts_, key.first), Title(group.name, key.second));
        }
        out_ += fmt::format(R"({}{{"label":"{}","data":[{}]}})",
                            before_line != nullptr ? before_line : "", Title(line.name, thread),
                            line.spans);
        before_line = ",\n";
      }
      if (before_line != nullptr) out_ += "]}";
    }
    out_ += "]\n";
  }

 private:
  // Names are JSON text, and empty where the trace gives none.
  struct Line {
    std::string name;
    std::string spans;
  };
  struct Group {
    std::string name;
    std::map<std::string, Line> lines;
  };

  // The content of a JSON string.
  static std::string Title(const std::string& name, const std::string& id) {
    const std::string& json = name.empty() ? id : name;
    return std::string(Unquoted(json.starts_with('"') ? json : JsonString(json)));
  }

  // An argument as JSON text, or empty.
  static std::string Find(std::string_view key, const pb::Shape& shape, const BlockEvents& block,
                          const Value* values) {
    for (const pb::Field& field : shape.fields()) {
      if (field.key() == key && !field.json().empty()) return field.json();
      if (field.key() == key)
        return IsText(*values) ? block.texts[TextIndex(*values)] : std::to_string(*values);
      values += field.json().empty();
    }
    return "";
  }

  const std::span<const ExportPart> parts_;
  std::string& out_;
  std::map<std::pair<size_t, std::string>, Group> groups_;
};

}  // namespace

std::unique_ptr<ExportWriter> MakeChartWriter(std::span<const ExportPart> parts, std::string& out) {
  return std::make_unique<ChartWriter>(parts, out);
}

}  // namespace steptrace
