// The buffers that are lent to CUPTI. It asks from inside the program's own CUDA calls, so nothing
// here waits.
//
// CUPTI sets a record aside when its work is launched, and keeps a buffer until all its records are
// finished. So whatever was launched before the oldest loan has been delivered.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

namespace steptrace::probe {

class BufferPool {
 public:
  struct Loans {
    size_t bytes = 0;
    int64_t oldest_ns = INT64_MAX;
  };

  // Never empty, because some versions of CUPTI crash on that.
  std::span<uint8_t> Lend(int64_t now_ns);
  // How many records the next may hold, or zero for as many as fit. Even the smallest buffer takes
  // seconds to fill with long kernels.
  size_t MostRecords();
  // When the buffer was lent, or zero for one whose records cannot be read.
  int64_t LentNs(const uint8_t* buffer) const;
  bool IsScratch(const uint8_t* buffer) const { return buffer == scratch_.data(); }
  // Leaves alone a buffer that is not ours.
  void TakeBack(const uint8_t* buffer);

  Loans Outstanding() const;
  // A buffer comes back only when it is full, if the GPU is never idle. So their size follows how
  // much is written between flushes.
  void SetSize(size_t bytes) {
    size_ = bytes;
    loans_ = 0;
  }

 private:
  struct Slot {
    std::atomic<int64_t> lent_ns = 0;
    std::atomic<uint8_t*> memory = nullptr;
    std::atomic<size_t> size = 0;
  };

  std::array<Slot, 256> slots_;
  std::atomic<size_t> size_ = 0;
  // Since the size was set.
  std::atomic<size_t> loans_ = 0;
  alignas(8) std::array<uint8_t, size_t{64} << 10> scratch_;
};

}  // namespace steptrace::probe
