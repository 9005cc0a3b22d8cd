#include "tests/support/traces.h"

#include <fmt/ranges.h>
#include <simdjson.h>
#include <zlib.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <map>

#include "trace/block_codec.h"
#include "trace/flaws.h"
#include "trace/text.h"

namespace steptrace {
namespace {

std::string Minified(std::string_view json) {
  std::string out(json.size() + simdjson::SIMDJSON_PADDING, ' ');
  size_t size = 0;
  if (simdjson::minify(json.data(), json.size(), out.data(), size) != simdjson::SUCCESS)
    throw std::runtime_error("not JSON");
  return out.substr(0, size);
}

std::string Line(const std::map<std::string, std::string>& members) {
  std::string line;
  for (const auto& [key, value] : members) {
    if (!value.empty()) line += fmt::format("{}={} ", key, value);
  }
  return line;
}

// By shifting the decimal point in the text.
int64_t Nanoseconds(const std::string& microseconds) {
  const size_t point = std::min(microseconds.find('.'), microseconds.size());
  const std::string decimals =
      microseconds.substr(std::min(point + 1, microseconds.size())) + "0000";
  return std::stoll(microseconds.substr(0, point) + decimals.substr(0, 3)) + (decimals[3] >= '5');
}

std::string RawJson(simdjson::ondemand::value value) {
  return Minified(std::string_view(simdjson::to_json_string(value)));
}

}  // namespace

TempFolder::TempFolder() {
  std::string name = std::filesystem::temp_directory_path() / "steptrace-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw std::runtime_error("no temporary folder");
  path_ = name;
}

TempFolder::~TempFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::filesystem::path TempFolder::Write(const std::string& name, std::string_view bytes) const {
  std::filesystem::path file = path_ / name;
  std::filesystem::create_directories(file.parent_path());
  std::ofstream(file, std::ios::binary) << bytes;
  return file;
}

Kineto& Kineto::Event(std::string text) {
  events_.push_back(std::move(text));
  return *this;
}

Kineto& Kineto::Host(std::string_view category, std::string_view name, int64_t start,
                     int64_t duration, std::string_view args) {
  return Event(fmt::format(
      "{{\n    \"ph\": \"X\", \"cat\": \"{}\", \"name\": \"{}\", \"pid\": 41, \"tid\": 41,\n"
      "    \"ts\": {}, \"dur\": {},\n    \"args\": {{\n      {}\n    }}\n  }}",
      category, name, kOriginUs + start, duration, args));
}

Kineto& Kineto::Step(int64_t number, int64_t start, int64_t duration) {
  return Host("user_annotation", fmt::format("ProfilerStep#{}", number), start, duration);
}

Kineto& Kineto::Launch(int64_t correlation, int64_t start) {
  return Host("cuda_runtime", "cudaLaunchKernel", start, 1,
              fmt::format(R"("correlation": {})", correlation));
}

Kineto& Kineto::Gpu(std::string_view category, std::string_view name, int stream, int64_t start,
                    int64_t duration, int64_t correlation, std::string_view args) {
  return Event(fmt::format(
      "{{\n    \"ph\": \"X\", \"cat\": \"{0}\", \"name\": \"{1}\", \"pid\": 0, \"tid\": {2},\n"
      "    \"ts\": {3}, \"dur\": {4},\n    \"args\": {{\n"
      "      \"device\": 0, \"stream\": {2}, \"correlation\": {5}{6}\n    }}\n  }}",
      category, name, stream, kOriginUs + start, duration, correlation, args));
}

Kineto& Kineto::Memory(int64_t time, int64_t allocated, int gpu) {
  return Event(fmt::format(
      R"({{"ph": "i", "cat": "cpu_instant_event", "s": "t", "name": "[memory]", "pid": 41, "tid": 41, "ts": {}, )"
      R"("args": {{"Device Type": {}, "Device Id": {}, "Total Allocated": {}, "Total Reserved": {}}}}})",
      kOriginUs + time, gpu < 0 ? 0 : 1, gpu, allocated, gpu < 0 ? 0 : 2 * allocated));
}

std::string Kineto::Text(std::string_view trailer) const {
  return fmt::format("{{\n  \"schemaVersion\": 1,\n  \"traceEvents\": [\n  {}\n  ]{}\n}}",
                     fmt::join(events_, ",\n  "), trailer);
}

std::string Gzip(std::string_view bytes) {
  const TempFolder folder;
  gzFile file = gzopen((folder.path() / "gz").c_str(), "wb1");
  gzwrite(file, bytes.data(), static_cast<unsigned>(bytes.size()));
  gzclose(file);
  std::ifstream stream(folder.path() / "gz", std::ios::binary);
  return {std::istreambuf_iterator<char>(stream), {}};
}

absl::StatusOr<CaptureDraft> ReadText(std::string_view text, const ReadOptions& options) {
  const TempFolder folder;
  ASSIGN_OR_RETURN(Drafts drafts, ReadTraceFile(folder.Write("trace", text), options));
  return std::move(drafts[0]);
}

Encoded::Encoded(CaptureDraft draft, const EncodeOptions& options)
    : batches(EncodeCapture(std::move(draft), options)), capture(batches.front().capture()) {
  for (const pb::Batch& batch : batches) {
    for (const pb::StepRun& run : batch.step_runs()) steps.append_range(run.steps());
  }
}

uint64_t Encoded::Count(pb::Flaw flaw) const { return CountOf(flaw, capture.flaws()); }

std::vector<std::string> Encoded::Events() const {
  std::map<uint64_t, std::string> chunks;
  Dictionary dictionary([&](uint64_t hash) { return chunks.at(hash); });
  std::vector<std::string> lines;
  for (const pb::Batch& batch : batches) {
    for (const pb::Chunk& chunk : batch.chunks()) chunks[chunk.hash()] = chunk.data();
    for (const pb::Block& encoded : batch.blocks()) {
      const BlockEvents block = Must(DecodeBlock(encoded, dictionary));
      auto value = block.values.begin();
      for (const BlockEvents::Event& event : block.events) {
        const pb::Shape& shape = *block.shapes[event.shape].shape;
        std::map<std::string, std::string> members = {
            {"ph", shape.phase()},
            {"cat", shape.category()},
            {"name", shape.name()},
            {"pid", std::string(Unquoted(shape.process()))},
            {"tid", std::string(Unquoted(shape.thread()))}};
        if (shape.has_start()) members["ts"] = std::to_string(event.start_ns);
        if (shape.has_duration()) members["dur"] = std::to_string(event.duration_ns);
        for (const pb::Field& field : shape.fields()) {
          std::string json = field.json();
          if (json.empty()) {
            json = IsText(*value) ? block.texts[TextIndex(*value)] : std::to_string(*value);
            ++value;
          }
          members[(field.outer() ? "" : "args.") + field.key()] = Minified(json);
        }
        lines.push_back(Line(members));
      }
    }
  }
  std::ranges::sort(lines);
  return lines;
}

std::vector<std::string> EventsOfJson(const std::string& text) {
  const simdjson::padded_string padded(text);
  simdjson::ondemand::parser parser;
  simdjson::ondemand::document document = parser.iterate(padded);
  int64_t base = 0;
  if (document["baseTimeNanoseconds"].get(base) != simdjson::SUCCESS) base = 0;
  document.rewind();
  std::vector<std::string> lines;
  for (simdjson::ondemand::object event : document["traceEvents"]) {
    std::map<std::string, std::string> members;
    for (simdjson::ondemand::field member : event) {
      const std::string key(std::string_view(member.unescaped_key()));
      if (key == "args") {
        for (simdjson::ondemand::field arg : member.value().get_object()) {
          const std::string name(std::string_view(arg.unescaped_key()));
          members["args." + name] = RawJson(arg.value());
        }
      } else if (key == "ph" || key == "cat" || key == "name") {
        members[key] = std::string_view(member.value());
      } else if (key == "ts" || key == "dur") {
        members[key] =
            std::to_string(Nanoseconds(RawJson(member.value())) + (key == "ts" ? base : 0));
      } else {
        const std::string json = RawJson(member.value());
        members[key] = key == "pid" || key == "tid" ? std::string(Unquoted(json)) : json;
      }
    }
    lines.push_back(Line(members));
  }
  std::ranges::sort(lines);
  return lines;
}

}  // namespace steptrace
