#include "trace/frame.h"

#include "trace/bounded_parse.h"
#include "trace/varint.h"
#include "trace/vocabulary.h"

namespace steptrace {

std::string Frame(const google::protobuf::MessageLite& record) {
  const std::string payload = record.SerializeAsString();
  ByteWriter frame;
  frame.Varint(Hash(payload));
  frame.Sized(payload);
  return std::string(frame.bytes());
}

bool Unframe(std::string_view& bytes, google::protobuf::Message& record) {
  ByteReader frame(bytes);
  frame.Varint();
  const std::string_view payload = frame.Sized();
  // By its bytes, because a long varint has spare bits.
  ByteWriter checksum;
  checksum.Varint(Hash(payload));
  if (!frame.ok() || !bytes.starts_with(checksum.bytes())) return false;
  bytes.remove_prefix(payload.data() + payload.size() - bytes.data());
  return ParseBounded(payload, 4 * kMostParts, record);
}

}  // namespace steptrace
