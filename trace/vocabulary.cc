#include "trace/vocabulary.h"

#include <xxhash.h>

#include <chrono>

#include "trace/status.h"
#include "trace/text.h"

namespace steptrace {

std::string DeviceName(int32_t device) {
  if (device == kHost || device == kSomeGpu) return device == kHost ? "cpu" : "gpu";
  return device >= kFirstTpu ? fmt::format("tpu:{}", device - kFirstTpu)
                             : fmt::format("gpu:{}", device);
}

absl::Status CheckJobName(std::string_view job) {
  if (job.empty() || job.size() > kLongestJobName || Printable(job) != job) {
    return Error(Code::kInvalidArgument,
                 "\"{}\" cannot name a job: use 1 to 200 bytes of text without control characters",
                 Printable(job.substr(0, 60)));
  }
  return absl::OkStatus();
}

uint64_t Hash(std::string_view bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

int64_t NowNs() {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

}  // namespace steptrace
