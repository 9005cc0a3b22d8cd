// Writing small traces, and reading back what the pipeline made of them.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <stdexcept>
#include <string>
#include <vector>

#include "agent/formats/format.h"
#include "trace/status.h"

namespace steptrace {

// The value, or an exception that fails the test with the message.
template <typename Value>
Value Must(absl::StatusOr<Value> result) {
  if (!result.ok()) throw std::runtime_error(Message(result.status()));
  return *std::move(result);
}
inline void Must(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(Message(status));
}

class TempFolder {
 public:
  TempFolder();
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;
  ~TempFolder();

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path Write(const std::string& name, std::string_view bytes) const;

 private:
  std::filesystem::path path_;
};

// The instant that Kineto's times count from, in microseconds.
inline constexpr int64_t kOriginUs = 1'700'000'000'000'000;

// A trace in Kineto's layout. Times are microseconds after kOriginUs.
class Kineto {
 public:
  Kineto& Event(std::string text);
  Kineto& Host(std::string_view category, std::string_view name, int64_t start, int64_t duration,
               std::string_view args = "");
  Kineto& Step(int64_t number, int64_t start, int64_t duration);
  Kineto& Launch(int64_t correlation, int64_t start);
  Kineto& Gpu(std::string_view category, std::string_view name, int stream, int64_t start,
              int64_t duration, int64_t correlation = -1, std::string_view args = "");
  Kineto& Kernel(int64_t start, int64_t duration, int64_t correlation = -1) {
    return Gpu("kernel", "gemm", 7, start, duration, correlation);
  }
  Kineto& Memory(int64_t time, int64_t allocated, int gpu = 0);

  // `trailer` is members that follow the events, each after a comma.
  std::string Text(std::string_view trailer = "") const;

 private:
  std::vector<std::string> events_;
};

std::string Gzip(std::string_view bytes);

absl::StatusOr<CaptureDraft> ReadText(std::string_view text, const ReadOptions& options = {});

// What a capture's batches hold.
struct Encoded {
  explicit Encoded(CaptureDraft draft, const EncodeOptions& options = {});
  explicit Encoded(std::string_view text) : Encoded(Must(ReadText(text))) {}

  uint64_t Count(pb::Flaw flaw) const;
  // Every event of every block, each as one line of text, sorted.
  std::vector<std::string> Events() const;

  std::vector<pb::Batch> batches;
  pb::Capture capture;
  std::vector<pb::Step> steps;
};

// The same lines as Encoded::Events, made from sound JSON by simdjson and nothing of ours.
std::vector<std::string> EventsOfJson(const std::string& text);

}  // namespace steptrace
