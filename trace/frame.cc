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
  const uint64_t checksum = frame.Varint();
  const std::string_view payload = frame.Sized();
  if (!frame.ok() || Hash(payload) != checksum) return false;
  bytes.remove_prefix(payload.data() + payload.size() - bytes.data());
  return ParseBounded(payload, 4 * kMostParts, record);
}

}  // namespace steptrace
