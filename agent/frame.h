// The wrapping of each record that an agent writes to disk. docs/formats.md gives the layout.
#pragma once

#include <string>
#include <string_view>

#include "google/protobuf/message_lite.h"

namespace steptrace {

std::string Frame(const google::protobuf::MessageLite& record);

// Reads the frame at the start of `bytes`, and moves past it. False if it is cut or damaged.
bool Unframe(std::string_view& bytes, google::protobuf::MessageLite& record);

}  // namespace steptrace
