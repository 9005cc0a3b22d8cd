#include "buffer_pool.h"

#include <sys/mman.h>

#include <algorithm>

namespace steptrace::probe {
namespace {

constexpr size_t kSmallest = size_t{32} << 10;
constexpr size_t kLargest = size_t{4} << 20;

}  // namespace

std::span<uint8_t> BufferPool::Lend(int64_t now_ns) {
  for (size_t at = 0; at < slots_.size(); ++at) {
    Slot& slot = slots_[at];
    if (int64_t free = 0; !slot.lent_ns.compare_exchange_strong(free, now_ns)) continue;
    if (slot.memory == nullptr) {
      void* memory = mmap(nullptr, kLargest, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
      if (memory == MAP_FAILED) {
        slot.lent_ns = 0;
        break;
      }
      slot.memory = static_cast<uint8_t*>(memory);
    }
    // Many loans at once mean a burst, such as a large graph.
    slot.size = std::clamp(size_ / 8 * 8, kSmallest << std::min<size_t>(at / 4, 7), kLargest);
    return {slot.memory.load(), slot.size.load()};
  }
  return scratch_;
}

size_t BufferPool::MostRecords() {
  constexpr size_t kUsualRecordBytes = 128;
  const size_t records =
      std::max(size_ / kUsualRecordBytes, size_t{16} << std::min<size_t>(loans_++ / 2, 8));
  return records * kUsualRecordBytes < kSmallest ? records : 0;
}

int64_t BufferPool::LentNs(const uint8_t* buffer) const {
  for (const Slot& slot : slots_) {
    if (slot.memory == buffer) return slot.lent_ns;
  }
  return 0;
}

void BufferPool::TakeBack(const uint8_t* buffer) {
  for (Slot& slot : slots_) {
    if (slot.memory == buffer) return slot.lent_ns.store(0);
  }
}

BufferPool::Loans BufferPool::Outstanding() const {
  Loans loans;
  for (const Slot& slot : slots_) {
    const int64_t lent_ns = slot.lent_ns;
    if (lent_ns != 0) loans = {loans.bytes + slot.size, std::min(loans.oldest_ns, lent_ns)};
  }
  return loans;
}

}  // namespace steptrace::probe
