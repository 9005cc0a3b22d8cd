// The yardstick for import: read a file and visit every key and value with simdjson On-Demand.
// Prints the CPU seconds of one pass, taken after another has warmed the buffers. A .gz file is
// only inflated.
#include <fmt/core.h>
#include <simdjson.h>

#include <ctime>
#include <filesystem>
#include <fstream>
#include "agent/formats/input_window.h"

namespace {

// Values are only delimited, not converted or unescaped, which is the least that a visit can be.
size_t Visit(simdjson::ondemand::value value) {
  size_t bytes = 0;
  const simdjson::ondemand::json_type type = value.type();
  if (type == simdjson::ondemand::json_type::object) {
    for (simdjson::ondemand::field field : value.get_object())
      bytes += *field.key().raw() + Visit(field.value());
  } else if (type == simdjson::ondemand::json_type::array) {
    for (simdjson::ondemand::value item : value.get_array()) bytes += Visit(item);
  } else {
    bytes = value.raw_json_token().size();
  }
  return bytes;
}

void Measure(const char* path) {
  simdjson::padded_string text(std::filesystem::file_size(path));
  simdjson::ondemand::parser parser;
  std::clock_t start = 0;
  size_t visited = 0;
  for (int pass = 0; pass < 2; ++pass) {
    start = std::clock();
    std::ifstream(path, std::ios::binary)
        .read(text.data(), static_cast<std::streamsize>(text.size()));
    simdjson::ondemand::document document = parser.iterate(text);
    visited = Visit(document);
  }
  fmt::print("{} {}\n", static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC, visited);
}

void MeasureInflating(const char* path) {
  const std::clock_t start = std::clock();
  absl::StatusOr<steptrace::InputWindow> window = steptrace::InputWindow::Open(path, nullptr);
  for (absl::Status status = window.status(); !status.ok() || !window->at_last();
       status = window->Extend()) {
    if (!status.ok()) throw std::runtime_error(status.ToString());
    window->ConsumeTo(window->end());
  }
  fmt::print("{}\n", static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC);
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc != 2) throw std::invalid_argument("usage: bare_pass FILE");
    std::string_view(argv[1]).ends_with(".gz") ? MeasureInflating(argv[1]) : Measure(argv[1]);
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
