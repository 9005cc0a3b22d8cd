#include "agent/formats/input_window.h"

#include <fcntl.h>

#include <cstring>

#include "agent/formats/decompressor.h"
#include "trace/status.h"

namespace steptrace {
namespace {

constexpr size_t kWindowBytes = size_t{256} << 10;
// Real traces inflate 10 to 40 times, and deflate can reach 1,032.
constexpr uint64_t kMostInflation = 250;
constexpr uint64_t kFreeInflatedBytes = uint64_t{64} << 20;

}  // namespace

struct InputWindow::Inflater {
  std::unique_ptr<Decompressor> decompressor;
  std::vector<char> input;
  std::string_view unread;
  uint64_t taken_bytes = 0;
  uint64_t inflated_bytes = 0;
};

InputWindow::InputWindow(File file, std::atomic<uint64_t>* progress)
    : file_(std::move(file)), progress_(progress), buffer_(kWindowBytes + kPadding) {}
InputWindow::InputWindow(InputWindow&&) noexcept = default;
InputWindow::~InputWindow() = default;

absl::StatusOr<InputWindow> InputWindow::Open(const std::filesystem::path& path,
                                              std::atomic<uint64_t>* progress) {
  ASSIGN_OR_RETURN(File file, File::Open(path, O_RDONLY));
  InputWindow window(std::move(file), progress);
  RETURN_IF_ERROR(window.Extend());
  if (auto decompressor = Decompressor::For(window.text())) {
    window.inflater_ = std::make_unique<Inflater>(std::move(decompressor), window.buffer_);
    window.inflater_->unread = {window.inflater_->input.data(), std::exchange(window.end_, 0)};
    window.at_last_ = false;
    RETURN_IF_ERROR(window.Extend());
    if (window.cut_ && window.size() == 0)
      return absl::UnavailableError("its compressed data ends before any of it can be read");
  }
  return window;
}

absl::Status InputWindow::Extend() {
  if (at_last_) return absl::OkStatus();
  std::memmove(buffer_.data(), begin(), size());
  dropped_ += begin_;
  end_ -= std::exchange(begin_, 0);
  buffer_.resize(std::max(buffer_.size(), std::max(2 * end_, least_bytes_) + kPadding));
  const std::span<char> room(buffer_.data() + end_, buffer_.size() - kPadding - end_);
  ASSIGN_OR_RETURN(const size_t bytes, inflater_ ? Inflate(room) : ReadFile(room));
  end_ += bytes;
  at_last_ = bytes < room.size();
  std::memset(buffer_.data() + end_, 0, kPadding);
  return absl::OkStatus();
}

absl::StatusOr<size_t> InputWindow::ReadFile(std::span<char> out) {
  ASSIGN_OR_RETURN(const size_t bytes, file_.Read(out));
  if (progress_ != nullptr) *progress_ += bytes;
  return bytes;
}

absl::StatusOr<size_t> InputWindow::Inflate(std::span<char> out) {
  auto& [decompressor, input, unread, taken_bytes, inflated_bytes] = *inflater_;
  size_t filled = 0;
  while (filled < out.size()) {
    if (unread.empty()) {
      ASSIGN_OR_RETURN(const size_t read, ReadFile(input));
      unread = {input.data(), read};
    }
    const size_t offered = unread.size();
    ASSIGN_OR_RETURN(const size_t made, decompressor->Advance(unread, out.subspan(filled)));
    if (made == 0 && unread.size() == offered) {
      cut_ = !decompressor->whole() || !unread.empty();
      break;
    }
    filled += made;
    inflated_bytes += made;
    taken_bytes += offered - unread.size();
    if (inflated_bytes > kFreeInflatedBytes + kMostInflation * taken_bytes) {
      return Error(Code::kResourceExhausted,
                   "it inflates more than {} times, which is the limit. If it is sound, unpack it",
                   kMostInflation);
    }
  }
  return filled;
}

}  // namespace steptrace
