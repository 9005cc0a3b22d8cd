#include <gtest/gtest.h>

#include <random>

namespace rocksdb::crc32c {
uint32_t Extend(uint32_t crc, const char* data, size_t size);
}

namespace steptrace {
namespace {

uint32_t BitByBit(uint32_t crc, std::string_view bytes) {
  crc = ~crc;
  for (const unsigned char byte : bytes) {
    crc ^= byte;
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ (crc & 1) * 0x82F63B78;
  }
  return ~crc;
}

TEST(RocksDbCrc, IsCrc32cAtAnyLengthAndAlignment) {
  EXPECT_EQ(rocksdb::crc32c::Extend(0, "123456789", 9), 0xE3069283);
  std::mt19937 random(1);
  std::string bytes(70'000, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  for (size_t size = 0; size + 64 < bytes.size(); size += 1 + size / 64) {
    const auto crc = static_cast<uint32_t>(random());
    const char* const data = bytes.data() + random() % 64;
    ASSERT_EQ(rocksdb::crc32c::Extend(crc, data, size), BitByBit(crc, {data, size})) << size;
  }
}

}  // namespace
}  // namespace steptrace
