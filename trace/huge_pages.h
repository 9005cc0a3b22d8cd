// Memory for tables of millions of events, where page faults would cost as much as parsing.
#pragma once

#include <sys/mman.h>

#include <memory_resource>
#include <new>
#include <utility>
#include <vector>

namespace steptrace {

// Hands out small pieces, and frees them only all at once. Not thread-safe.
class HugePageArena : public std::pmr::memory_resource {
 public:
  HugePageArena() = default;
  HugePageArena(const HugePageArena&) = delete;
  HugePageArena& operator=(const HugePageArena&) = delete;
  ~HugePageArena() override {
    for (void* region : regions_) munmap(region, kRegionBytes);
  }

  // Takes back every piece. The first pages stay, so that using them again costs no faults.
  void Rewind() {
    if (regions_.empty()) return;
    for (; regions_.size() > 1; regions_.pop_back()) munmap(regions_.back(), kRegionBytes);
    madvise(static_cast<char*>(regions_[0]) + kHugePageBytes, kRegionBytes - kHugePageBytes,
            MADV_DONTNEED);
    used_ = 0;
  }

  size_t bytes() const { return regions_.size() * kRegionBytes; }

 private:
  static constexpr size_t kRegionBytes = size_t{64} << 20;
  static constexpr size_t kHugePageBytes = size_t{2} << 20;

  void* do_allocate(size_t bytes, size_t /*alignment*/) override {
    bytes = (bytes + alignof(std::max_align_t) - 1) & ~(alignof(std::max_align_t) - 1);
    if (bytes > kRegionBytes) throw std::bad_alloc();
    if (used_ + bytes > kRegionBytes) {
      void* region =
          mmap(nullptr, kRegionBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
      if (region == MAP_FAILED) throw std::bad_alloc();
      // A small table stays within the first, ordinary pages.
      madvise(static_cast<char*>(region) + kHugePageBytes, kRegionBytes - kHugePageBytes,
              MADV_HUGEPAGE);
      regions_.push_back(region);
      used_ = 0;
    }
    return static_cast<char*>(regions_.back()) + std::exchange(used_, used_ + bytes);
  }
  void do_deallocate(void* /*piece*/, size_t /*bytes*/, size_t /*alignment*/) override {}
  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }

  std::vector<void*> regions_;
  size_t used_ = kRegionBytes;
};

}  // namespace steptrace
