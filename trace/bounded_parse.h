// Parsing that cannot be made to take much memory. Two bytes on the wire can stand for an empty
// message of two hundred.
#pragma once

#include <string_view>

#include "google/protobuf/message.h"

namespace steptrace {

// The messages and strings that a batch or a chunk may hold.
inline constexpr size_t kMostParts = size_t{1} << 20;

// Whether the serialized message holds at most `most` messages and strings. 32 bytes of packed
// numbers count as one.
bool HasFewParts(std::string_view bytes, size_t most, const google::protobuf::Descriptor& type);

// False if it is malformed, or has more parts than that.
inline bool ParseBounded(std::string_view bytes, size_t most, google::protobuf::Message& message) {
  return (bytes.size() <= 2 * most || HasFewParts(bytes, most, *message.GetDescriptor())) &&
         message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()));
}

}  // namespace steptrace
