// LEB128 varints and wrapping differences, for the hot loops that protobuf's streams would slow.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace steptrace {

inline constexpr size_t kMaxVarintBytes = 10;

// `value - base`, wrapping, with the sign in the lowest bit.
inline uint64_t Difference(int64_t value, int64_t base) {
  const uint64_t difference = static_cast<uint64_t>(value) - static_cast<uint64_t>(base);
  return (difference << 1) ^ (0 - (difference >> 63));
}

inline int64_t AddDifference(int64_t base, uint64_t difference) {
  return static_cast<int64_t>(static_cast<uint64_t>(base) +
                              ((difference >> 1) ^ (0 - (difference & 1))));
}

// Returns the end of what it wrote. The caller provides the room.
inline char* WriteVarint(uint64_t value, char* out) {
  for (; value >= 0x80; value >>= 7) *out++ = static_cast<char>(value | 0x80);
  *out++ = static_cast<char>(value);
  return out;
}

// Only for bytes that this process wrote.
inline uint64_t ReadTrustedVarint(const char*& in) {
  uint64_t value = 0;
  for (int shift = 0;; shift += 7) {
    const auto byte = static_cast<uint8_t>(*in++);
    value |= uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) return value;
  }
}

// A growing sequence of bytes and varints.
class ByteWriter {
 public:
  void Varint(uint64_t value) {
    char* out = Room(kMaxVarintBytes);
    size_ += WriteVarint(value, out) - out;
  }
  void Byte(uint8_t byte) {
    *Room(1) = static_cast<char>(byte);
    ++size_;
  }
  void Raw(std::string_view bytes) { size_ += bytes.copy(Room(bytes.size()), bytes.size()); }
  // With its length before it.
  void Sized(std::string_view bytes) {
    Varint(bytes.size());
    Raw(bytes);
  }
  std::string_view bytes() const { return {buffer_.data(), size_}; }

 private:
  char* Room(size_t bytes) {
    if (buffer_.size() < size_ + bytes) Grow(bytes);
    return buffer_.data() + size_;
  }
  // Out of line, so that the writers stay small enough to inline.
  [[gnu::noinline]] void Grow(size_t bytes) { buffer_.resize(2 * size_ + bytes); }

  std::string buffer_;
  size_t size_ = 0;
};

// Reads untrusted bytes. Past their end it gives zeros, and ok() turns false for good.
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes = {}) : rest_(bytes) {}

  uint8_t Byte() {
    const std::string_view byte = Raw(1);
    return byte.empty() ? 0 : static_cast<uint8_t>(byte[0]);
  }
  uint64_t Varint() {
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const uint8_t byte = Byte();
      value |= uint64_t{byte & 0x7FU} << shift;
      if (byte < 0x80) return value;
    }
    ok_ = false;
    return 0;
  }
  // A count of things that take at least a byte each, and so cannot exceed what is left.
  size_t Count() {
    const uint64_t count = Varint();
    ok_ = ok_ && count <= rest_.size();
    return ok_ ? count : 0;
  }
  std::string_view Raw(size_t size) {
    if (size > rest_.size()) [[unlikely]] {
      ok_ = false;
      return {};
    }
    const std::string_view bytes(rest_.data(), size);
    rest_.remove_prefix(size);
    return bytes;
  }
  std::string_view Sized() { return Raw(Varint()); }

  bool ok() const { return ok_; }
  size_t left() const { return rest_.size(); }
  bool AtEnd() const { return rest_.empty(); }

 private:
  std::string_view rest_;
  bool ok_ = true;
};

}  // namespace steptrace
