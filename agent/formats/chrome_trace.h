// From events in Chrome's model, whatever container they came in, to a capture.
#pragma once

#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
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

// The family of an XLA capture, which its .xplane.pb and its JSON share. The table must be settled.
uint64_t XlaFamily(const EventTable& table);

// Finishes a file that `export` wrote, which may hold several captures. False for any other file.
bool FinishExport(const ChromeFile& file, const ReadContext& context, CaptureDraft& whole,
                  Drafts& drafts);

// The JSON text of an argument that is part of the shape. Empty if there is none.
std::string_view FixedArgument(const pb::Shape& shape, std::string_view key);
bool HasArgument(const pb::Shape& shape, std::string_view key);
void GiveMeaning(std::string_view key, pb::Meaning meaning, pb::Shape& shape);

// What metadata events call each process, by its id, and each thread, by both ids.
struct TrackNames {
  explicit TrackNames(const EventTable& table);

  const std::string& Process(const pb::Shape& shape) { return processes[shape.process()]; }
  const std::string& Thread(const pb::Shape& shape) {
    return threads[{shape.process(), shape.thread()}];
  }

  absl::flat_hash_map<std::string, std::string> processes;
  absl::flat_hash_map<std::pair<std::string, std::string>, std::string> threads;
};

// A span for figures alone, on the track of `like` and with its name.
pb::Shape DerivedSpan(const pb::Shape& like, pb::Role role);

}  // namespace steptrace
