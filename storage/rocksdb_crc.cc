// Debian's RocksDB is built for the oldest processors, and works out CRC-32C from a table. That is
// up to a third of a collector's time. The linker gives it this one in its place, which is the same
// checksum.
#include <isa-l/crc.h>

#include <algorithm>
#include <climits>
#include <cstddef>
#include <cstdint>

namespace rocksdb::crc32c {

[[gnu::visibility("default")]] uint32_t Extend(uint32_t crc, const char* data, size_t size) {
  auto* const bytes = reinterpret_cast<unsigned char*>(const_cast<char*>(data));
  for (size_t at = 0; at < size; at += INT_MAX)
    crc = ~crc32_iscsi(bytes + at, static_cast<int>(std::min<size_t>(size - at, INT_MAX)), ~crc);
  return crc;
}

}  // namespace rocksdb::crc32c
