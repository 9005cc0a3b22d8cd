// One field of protobuf's wire format.
#pragma once

#include <cstdint>
#include <string_view>

#include "trace/varint.h"

namespace steptrace {

struct WireField {
  uint64_t number = 0;
  // A number's bits, or the length of `bytes`.
  uint64_t value = 0;
  bool has_bytes = false;
  std::string_view bytes;

  // Reads all but the bytes. False if it is malformed.
  bool ReadHead(ByteReader& in) {
    const uint64_t tag = in.Varint();
    number = tag >> 3;
    has_bytes = (tag & 7) == 2;
    bytes = {};
    value = 0;
    if ((tag & 5) == 0) {
      value = in.Varint();
    } else if ((tag & 3) == 1) {
      in.Raw((tag & 4) == 0 ? 8 : 4).copy(reinterpret_cast<char*>(&value), sizeof value);
    } else {
      return false;
    }
    return number > 0 && in.ok();
  }
};

// Calls `visit(field)` for each field of a message in memory. False if it is malformed.
template <typename Visit>
bool ForEachField(std::string_view message, Visit visit) {
  ByteReader in(message);
  for (WireField field; !in.AtEnd();) {
    if (!field.ReadHead(in)) return false;
    if (field.has_bytes) field.bytes = in.Raw(field.value);
    if (!in.ok()) return false;
    visit(field);
  }
  return true;
}

}  // namespace steptrace
