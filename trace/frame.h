// The wrapping of each record in a spool, a ring or a backup. docs/formats.md gives the layout.
#pragma once

#include <string>
#include <string_view>

#include "google/protobuf/message.h"

namespace steptrace {

std::string Frame(const google::protobuf::MessageLite& record);

// Reads the frame at the start of `bytes`, and moves past it. False if it is cut or damaged.
bool Unframe(std::string_view& bytes, google::protobuf::Message& record);

}  // namespace steptrace
