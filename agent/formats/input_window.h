// A sliding window over a file's bytes, inflated if the file is compressed.
#pragma once

#include <atomic>
#include <filesystem>
#include <memory>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "trace/file.h"

namespace steptrace {

// The buffer is reused, and until it is widened, small enough to stay in cache. Not thread-safe.
class InputWindow {
 public:
  // This many zero bytes follow the window, so a parser may read a little past its end.
  static constexpr size_t kPadding = 64;

  // Fills the window for the first time. Bytes read from disk are added to `progress`, if given.
  static absl::StatusOr<InputWindow> Open(const std::filesystem::path& path,
                                          std::atomic<uint64_t>* progress);

  InputWindow(InputWindow&&) noexcept;
  ~InputWindow();

  const char* begin() const { return buffer_.data() + begin_; }
  const char* end() const { return buffer_.data() + end_; }
  size_t size() const { return end_ - begin_; }
  std::string_view text() const { return {begin(), size()}; }
  // Nothing follows the window.
  bool at_last() const { return at_last_; }
  // The last window is not the true end: the compressed data stops short, or runs into something
  // else.
  bool cut() const { return cut_; }

  void ConsumeTo(const char* position) { begin_ = position - buffer_.data(); }

  // How many bytes of the inflated file come before a position in the window.
  uint64_t PlaceOf(const char* position) const { return dropped_ + (position - buffer_.data()); }

  // From the next Extend on, it holds about this much.
  void Widen(size_t bytes) { least_bytes_ = bytes; }
  // Makes the window longer, unless it is the last. Pointers into it become invalid.
  absl::Status Extend();

 private:
  struct Inflater;

  InputWindow(File file, std::atomic<uint64_t>* progress);
  absl::StatusOr<size_t> ReadFile(std::span<char> out);
  absl::StatusOr<size_t> Inflate(std::span<char> out);

  File file_;
  std::atomic<uint64_t>* progress_;
  std::unique_ptr<Inflater> inflater_;
  std::vector<char> buffer_;
  size_t least_bytes_ = 0;
  uint64_t dropped_ = 0;
  size_t begin_ = 0;
  size_t end_ = 0;
  bool at_last_ = false;
  bool cut_ = false;
};

}  // namespace steptrace
