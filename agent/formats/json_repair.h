// Reading the JSON that Kineto writes with format strings, and so gets wrong.
//
// The functions that take a range need the padding that json_scan.h describes.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "agent/formats/json_scan.h"

namespace steptrace::json {

// Whether `text` is exactly one JSON value, in valid UTF-8.
bool IsValid(std::string_view text);

// The valid JSON nearest to a value that is not: a string gets its escapes, nothing becomes null,
// and anything else, such as a bare `inf`, becomes a string.
std::string RepairValue(std::string_view text);

// The content of a valid JSON string. Any other value is returned as it is written.
std::string StringContent(std::string_view text);

// The end of a member's value in a file's outermost object, however damaged. Null if the text
// stops first.
const char* DamagedValueEnd(const char* at, const char* end);

// Splits the damaged event at the start of `text`, and returns its end. Its values may still need
// repair. Null if it cannot be made out.
const char* SplitDamagedEvent(std::string_view text, std::vector<Member>& members);

// Whether the bracket at the start of `text` closes the list of events, and is not part of a
// damaged one.
bool EndsEvents(std::string_view text);

// Where reading can go on after the unreadable event at the start of `text`: at the next event or
// at the end of their array. Null if neither is in sight.
const char* FindResumption(std::string_view text);

}  // namespace steptrace::json
