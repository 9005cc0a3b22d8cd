#include "trace/compression.h"

#include <zstd.h>

#include <memory>
#include <new>

#include "trace/status.h"

namespace steptrace {
namespace {

constexpr size_t kMaxInflatedBytes = size_t{256} << 20;
constexpr size_t kOwnTablesFromBytes = 2048;

std::string CompressParts(std::span<const std::string_view> parts, int level, int min_match) {
  thread_local const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(),
                                                                                  ZSTD_freeCCtx);
  size_t total = 0;
  size_t bound = ZSTD_compressBound(0);
  for (const std::string_view part : parts) {
    total += part.size();
    bound += ZSTD_compressBound(part.size());
  }
  if (total == 0) return {};
  ZSTD_CCtx_reset(context.get(), ZSTD_reset_session_and_parameters);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_compressionLevel, level);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_minMatch, min_match);
  ZSTD_CCtx_setPledgedSrcSize(context.get(), total);

  thread_local std::string buffer;
  if (buffer.size() < bound) buffer.resize(bound);
  ZSTD_outBuffer out = {buffer.data(), buffer.size(), 0};
  for (const std::string_view& part : parts) {
    ZSTD_EndDirective directive =
        part.size() < kOwnTablesFromBytes ? ZSTD_e_continue : ZSTD_e_flush;
    if (&part == &parts.back()) directive = ZSTD_e_end;
    ZSTD_inBuffer in = {part.data(), part.size(), 0};
    // With room for the worst case, only a lack of memory can fail.
    if (ZSTD_isError(ZSTD_compressStream2(context.get(), &out, &in, directive))) {
      throw std::bad_alloc();
    }
  }
  return buffer.substr(0, out.pos);
}

}  // namespace

std::string Compress(std::span<const std::string_view> parts) { return CompressParts(parts, 5, 0); }

// Short matches in noise are chance, and cost more than the literals that they replace.
std::string CompressNoise(std::string_view bytes) { return CompressParts({&bytes, 1}, 1, 7); }

absl::StatusOr<std::string> Decompress(std::string_view frame) {
  if (frame.empty()) return std::string();
  thread_local const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(),
                                                                                  ZSTD_freeDCtx);
  const auto size = ZSTD_getFrameContentSize(frame.data(), frame.size());
  if (size > kMaxInflatedBytes) return absl::DataLossError("a zstd frame is damaged or too large");
  std::string bytes(size, '\0');
  const size_t result =
      ZSTD_decompressDCtx(context.get(), bytes.data(), bytes.size(), frame.data(), frame.size());
  if (ZSTD_isError(result)) return Error(Code::kDataLoss, "zstd: {}", ZSTD_getErrorName(result));
  return bytes;
}

}  // namespace steptrace
