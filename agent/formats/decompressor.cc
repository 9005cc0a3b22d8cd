#include "agent/formats/decompressor.h"

#include <isa-l/igzip_lib.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "trace/status.h"

namespace steptrace {
namespace {

constexpr std::string_view kGzipMagic = "\x1F\x8B";
constexpr std::string_view kZstdMagic = "\x28\xB5\x2F\xFD";
// A frame that decoders skip starts with 0x50 to 0x5F, and then this.
constexpr std::string_view kSkippedMagic = "\x2A\x4D\x18";

bool MayStartSkippedFrame(std::string_view bytes) { return !bytes.empty() && bytes[0] >> 4 == 5; }

void SkipPadding(std::string_view& input) {
  using namespace std::string_view_literals;
  input.remove_prefix(std::min(input.find_first_not_of("\0\r\n"sv), input.size()));
}

class Gzip : public Decompressor {
 public:
  Gzip() {
    isal_inflate_init(&state_);
    state_.crc_flag = ISAL_GZIP;
  }

  absl::StatusOr<size_t> Advance(std::string_view& input, std::span<char> out) override {
    if (whole()) {
      SkipPadding(input);
      if (!input.starts_with(kGzipMagic[0])) return 0;
      isal_inflate_reset(&state_);
      state_.crc_flag = ISAL_GZIP;
    }
    state_.next_in = reinterpret_cast<uint8_t*>(const_cast<char*>(input.data()));
    state_.avail_in = static_cast<uint32_t>(input.size());
    state_.next_out = reinterpret_cast<uint8_t*>(out.data());
    state_.avail_out = static_cast<uint32_t>(out.size());
    if (const int result = isal_inflate(&state_); result != ISAL_DECOMP_OK) {
      return Error(Code::kDataLoss, "its gzip data is damaged ({})",
                   result == ISAL_INCORRECT_CHECKSUM ? "wrong checksum" : "it cannot be inflated");
    }
    input.remove_prefix(input.size() - state_.avail_in);
    return out.size() - state_.avail_out;
  }

  bool whole() const override { return state_.block_state == ISAL_BLOCK_FINISH; }

 private:
  inflate_state state_;
};

class Zstd : public Decompressor {
 public:
  absl::StatusOr<size_t> Advance(std::string_view& input, std::span<char> out) override {
    if (whole_) {
      SkipPadding(input);
      if (!input.starts_with(kZstdMagic[0]) && !MayStartSkippedFrame(input)) return 0;
    }
    ZSTD_inBuffer from = {input.data(), input.size(), 0};
    ZSTD_outBuffer to = {out.data(), out.size(), 0};
    const size_t result = ZSTD_decompressStream(context_.get(), &to, &from);
    if (ZSTD_getErrorCode(result) == ZSTD_error_frameParameter_windowTooLarge) {
      return absl::ResourceExhaustedError(
          "its zstd window is over the limit of 128 MiB. Unpack it with `zstd -d --long=31`");
    }
    if (ZSTD_isError(result))
      return Error(Code::kDataLoss, "its zstd data is damaged ({})", ZSTD_getErrorName(result));
    whole_ = result == 0;
    input.remove_prefix(from.pos);
    return to.pos;
  }

  bool whole() const override { return whole_; }

 private:
  bool whole_ = false;
  std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context_{ZSTD_createDCtx(), ZSTD_freeDCtx};
};

}  // namespace

std::unique_ptr<Decompressor> Decompressor::For(std::string_view head) {
  if (head.starts_with(kGzipMagic)) return std::make_unique<Gzip>();
  if (head.starts_with(kZstdMagic) ||
      (MayStartSkippedFrame(head) && head.substr(1).starts_with(kSkippedMagic)))
    return std::make_unique<Zstd>();
  return nullptr;
}

}  // namespace steptrace
