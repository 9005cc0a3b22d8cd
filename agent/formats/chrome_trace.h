// The reader of Chrome trace files: the container, then whichever producer wrote it.
#pragma once

#include <optional>
#include <string_view>

#include "absl/status/status.h"
#include "agent/formats/chrome_json.h"
#include "agent/formats/input_window.h"
#include "agent/formats/kernel_kinds.h"
#include "trace/capture_encoder.h"

namespace steptrace {

absl::Status ReadChromeTrace(InputWindow& input, const KernelKinds& kinds, CaptureDraft& draft);

// Each producer says whether the file is its own. If so, it gives the shapes their roles and the
// capture what the file says of it.
bool InterpretKineto(const ChromeFile& file, const KernelKinds& kinds, CaptureDraft& draft);
bool InterpretTf1(const ChromeFile& file, const KernelKinds& kinds, CaptureDraft& draft);

// The JSON text of an argument that is part of the shape. Empty if there is none.
std::string_view FixedArgument(const pb::Shape& shape, std::string_view key);

void GiveMeaning(std::string_view key, pb::Meaning meaning, pb::Shape& shape);

}  // namespace steptrace
