#include "trace/bounded_parse.h"

#include "trace/wire_field.h"

namespace steptrace {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;

// None of our messages holds itself, so this goes only as deep as they do.
bool CountParts(std::string_view bytes, const Descriptor& type, size_t& parts) {
  bool sound = true;
  return ForEachField(bytes,
                      [&](const WireField& field) {
                        const FieldDescriptor* known =
                            type.FindFieldByNumber(static_cast<int>(field.number));
                        parts += field.has_bytes || known == nullptr;
                        // Each byte can become a number of eight.
                        if (known != nullptr && known->is_packable())
                          parts += field.bytes.size() / 32;
                        if (known != nullptr && known->message_type() != nullptr)
                          sound &= CountParts(field.bytes, *known->message_type(), parts);
                      }) &&
         sound;
}

}  // namespace

bool HasFewParts(std::string_view bytes, size_t most, const Descriptor& type) {
  size_t parts = 0;
  return CountParts(bytes, type, parts) && parts <= most;
}

}  // namespace steptrace
