#include "agent/formats/format.h"

#include <algorithm>
#include <array>

#include "agent/formats/readers.h"
#include "trace/status.h"

namespace steptrace {
namespace {

struct Format {
  bool (*recognizes)(std::string_view head);
  absl::Status (*read)(InputWindow& input, const ReadContext& context, Drafts& drafts);
};

// The first that recognizes a file reads it.
constexpr auto kFormats = std::to_array<Format>({
    {LooksLikeXplane, ReadXplane},
    {LooksLikeTimelinesChart, ReadTimelinesChart},
    {LooksLikeJson, ReadChromeTrace},
    {LooksLikeText, ReadLog},
});

}  // namespace

absl::StatusOr<Drafts> ReadTraceFile(const std::filesystem::path& path,
                                     const ReadOptions& options) {
  ASSIGN_OR_RETURN(const KernelKinds kinds, KernelKinds::Make(options.comm_patterns));
  ASSIGN_OR_RETURN(InputWindow input, InputWindow::Open(path, options.progress));
  if (input.size() == 0) return absl::UnavailableError("it is empty");
  for (const Format& format : kFormats) {
    if (!format.recognizes(input.text())) continue;
    Drafts drafts;
    try {
      RETURN_IF_ERROR(format.read(input, {path, options, kinds}, drafts));
    } catch (const std::bad_alloc&) {
      return absl::ResourceExhaustedError("it needs more memory than this process may have");
    }
    return drafts;
  }
  return absl::UnimplementedError("it is not a trace: it is neither UTF-8 text nor an .xplane.pb");
}

bool IsDerivedFile(const std::filesystem::path& path) {
  static constexpr auto kEndings =
      std::to_array<std::string_view>({"overview_page.pb", "input_pipeline.pb", "kernel_stats.pb",
                                       "tensorflow_stats.pb", "memory_profile.json.gz"});
  return std::ranges::any_of(
      kEndings, [&](std::string_view ending) { return path.native().ends_with(ending); });
}

}  // namespace steptrace
