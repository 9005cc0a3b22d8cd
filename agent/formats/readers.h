// The readers of file formats. Each has a test of a file's first bytes, once it is decompressed.
#pragma once

#include <string_view>

#include "absl/status/status.h"
#include "agent/formats/format.h"
#include "agent/formats/input_window.h"
#include "agent/formats/kernel_kinds.h"

namespace steptrace {

struct ReadContext {
  const std::filesystem::path& path;
  const ReadOptions& options;
  const KernelKinds& kinds;
};

bool LooksLikeXplane(std::string_view head);
absl::Status ReadXplane(InputWindow& input, const ReadContext& context, Drafts& drafts);

bool LooksLikeTimelinesChart(std::string_view head);
absl::Status ReadTimelinesChart(InputWindow& input, const ReadContext& context, Drafts& drafts);

bool LooksLikeJson(std::string_view head);
absl::Status ReadChromeTrace(InputWindow& input, const ReadContext& context, Drafts& drafts);

bool LooksLikeText(std::string_view head);
absl::Status ReadLog(InputWindow& input, const ReadContext& context, Drafts& drafts);

}  // namespace steptrace
