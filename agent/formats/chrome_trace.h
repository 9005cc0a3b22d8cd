// From events in Chrome's model, whatever container they came in, to a capture.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "agent/formats/chrome_json.h"
#include "agent/formats/readers.h"

namespace steptrace {

// Interprets the draft's table, which must have events, as its producer meant it, and settles it.
void FinishChromeTrace(const ChromeFile& file, const ReadContext& context, CaptureDraft& draft);

// Each producer says whether the file is its own. If so, it gives the shapes their roles.
bool InterpretTf1(const ChromeFile& file, const ReadContext& context, CaptureDraft& draft);
bool InterpretXla(const ChromeFile& file, const ReadContext& context, CaptureDraft& draft);
bool InterpretKineto(const ChromeFile& file, const ReadContext& context, CaptureDraft& draft);
// For any other producer.
void InterpretPlainChrome(const ReadContext& context, CaptureDraft& draft);

std::optional<int32_t> DeviceOfPlane(const std::string& plane);

// The family of an XLA capture, which its .xplane.pb and its JSON share. The table must be settled.
uint64_t XlaFamily(const EventTable& table);

// Finishes a file that `export` wrote, which may hold several captures. False for any other file.
bool FinishExport(const ChromeFile& file, const ReadContext& context, CaptureDraft& whole,
                  Drafts& drafts);

}  // namespace steptrace
