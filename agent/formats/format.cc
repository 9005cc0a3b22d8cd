#include "agent/formats/format.h"

#include <array>

#include "agent/formats/chrome_json.h"
#include "agent/formats/chrome_trace.h"
#include "agent/formats/input_window.h"
#include "trace/status.h"
#include "trace/text.h"

namespace steptrace {
namespace {

struct Format {
  // Judges by the first bytes, after any gzip is undone.
  bool (*recognizes)(std::string_view head);
  absl::Status (*read)(InputWindow& input, const KernelKinds& kinds, CaptureDraft& draft);
};

constexpr auto kFormats = std::to_array<Format>({
    {LooksLikeJson, ReadChromeTrace},
});

}  // namespace

absl::StatusOr<CaptureDraft> ReadTraceFile(const std::filesystem::path& path,
                                           const ReadOptions& options) {
  ASSIGN_OR_RETURN(const KernelKinds kinds, KernelKinds::Make(options.comm_patterns));
  ASSIGN_OR_RETURN(InputWindow input, InputWindow::Open(path, options.progress));
  if (input.size() == 0) return absl::UnavailableError("it is empty");
  for (const Format& format : kFormats) {
    if (!format.recognizes(input.text())) continue;
    CaptureDraft draft;
    RETURN_IF_ERROR(format.read(input, kinds, draft));
    draft.details.set_path(ValidUtf8(std::filesystem::absolute(path).lexically_normal().string()));
    return draft;
  }
  return absl::UnimplementedError(
      "it is not a trace: expected PyTorch profiler JSON or a TensorFlow 1 timeline, in UTF-8");
}

}  // namespace steptrace
