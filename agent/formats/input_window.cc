#include "agent/formats/input_window.h"

#include <fcntl.h>
#include <isa-l/igzip_lib.h>

#include <cstring>

#include "trace/status.h"

namespace steptrace {
namespace {

constexpr size_t kWindowBytes = size_t{256} << 10;
// Real traces inflate 10 to 40 times, and deflate can reach 1,032.
constexpr uint64_t kMostInflation = 250;
constexpr uint64_t kFreeInflatedBytes = uint64_t{64} << 20;
constexpr std::string_view kGzipMagic = "\x1F\x8B";

}  // namespace

struct InputWindow::Inflater {
  inflate_state state;
  std::vector<char> input;
  bool drained = false;
  uint64_t offered_bytes = 0;
  uint64_t inflated_bytes = 0;

  void Offer(size_t bytes) {
    state.next_in = reinterpret_cast<uint8_t*>(input.data());
    state.avail_in = static_cast<uint32_t>(bytes);
    offered_bytes += bytes;
  }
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
  if (window.text().starts_with(kGzipMagic)) {
    window.inflater_ = std::make_unique<Inflater>();
    isal_inflate_init(&window.inflater_->state);
    window.inflater_->state.crc_flag = ISAL_GZIP;
    window.inflater_->input = window.buffer_;
    window.inflater_->Offer(std::exchange(window.end_, 0));
    window.at_last_ = false;
    RETURN_IF_ERROR(window.Extend());
  }
  return window;
}

absl::Status InputWindow::Extend() {
  if (at_last_) return absl::OkStatus();
  std::memmove(buffer_.data(), begin(), size());
  end_ -= std::exchange(begin_, 0);
  if (2 * end_ + kPadding > buffer_.size()) buffer_.resize(2 * end_ + kPadding);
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

// A stream that stops short just ends: the reader sees that its content is unfinished.
absl::StatusOr<size_t> InputWindow::Inflate(std::span<char> out) {
  inflate_state& state = inflater_->state;
  size_t filled = 0;
  while (filled < out.size()) {
    if (state.avail_in == 0 && !inflater_->drained) {
      ASSIGN_OR_RETURN(const size_t bytes, ReadFile(inflater_->input));
      inflater_->Offer(bytes);
      inflater_->drained = bytes == 0;
    }
    if (state.block_state == ISAL_BLOCK_FINISH) {
      // Another gzip member may follow.
      if (state.avail_in == 0 || *state.next_in != kGzipMagic[0]) break;
      isal_inflate_reset(&state);
      state.crc_flag = ISAL_GZIP;
    }
    state.next_out = reinterpret_cast<uint8_t*>(out.data() + filled);
    state.avail_out = static_cast<uint32_t>(out.size() - filled);
    if (const int result = isal_inflate(&state); result != ISAL_DECOMP_OK) {
      return Error(Code::kDataLoss, "its gzip data is damaged ({})",
                   result == ISAL_INCORRECT_CHECKSUM ? "wrong checksum" : "it cannot be inflated");
    }
    const size_t before = std::exchange(filled, out.size() - state.avail_out);
    if (filled == before && inflater_->drained) break;
    inflater_->inflated_bytes += filled - before;
    if (inflater_->inflated_bytes >
        kFreeInflatedBytes + kMostInflation * (inflater_->offered_bytes - state.avail_in)) {
      return Error(Code::kResourceExhausted,
                   "it inflates more than {} times, which is the limit. If it is sound, gunzip it",
                   kMostInflation);
    }
  }
  return filled;
}

}  // namespace steptrace
