// The probe's side of a ring. Every call is safe from any thread, and none waits.
#pragma once

#include <memory>
#include <string_view>

#include "ring.h"

namespace steptrace::ring {

class Writer {
 public:
  // Null if the system will not give the memory.
  static std::unique_ptr<Writer> Create();
  ~Writer();

  // Takes over the names and tags of the process that this one was forked from.
  void Inherit(const Writer& parent);

  Name Intern(std::string_view text, Kind kind);
  void Tag(Name key, Name value);

  // The last eighth of the ring is kept for steps and their figures, so those outlast other events.
  void Push(const Event& event) {
    if (!TryPush(event)) Drop(1);
  }
  // The same, but the caller counts the loss.
  bool TryPush(const Event& event) {
    Header& shared = header();
    const bool detail =
        event.type == Type::kSpan || event.type == Type::kCall || event.type == Type::kWork;
    const int64_t room = detail ? kRecords - kRecords / 8 : kRecords;
    uint64_t position = shared.head.load(std::memory_order_relaxed);
    do {
      // It is signed because the tail may have passed a head that was read long ago.
      if (static_cast<int64_t>(position - shared.tail.load(std::memory_order_acquire)) >= room)
        return false;
    } while (!shared.head.compare_exchange_weak(position, position + 1, std::memory_order_relaxed));
    Record& record = memory_->records[position % kRecords];
    record.event = event;
    record.sequence.store(position + 1, std::memory_order_release);
    return true;
  }
  void Drop(uint64_t events) { header().dropped.fetch_add(events, std::memory_order_relaxed); }

  Header& header() { return memory_->header; }
  Memory& memory() { return *memory_; }
  int descriptor() const { return descriptor_; }

 private:
  static constexpr uint32_t kSlots = 1 << 16;

  Writer(int descriptor, Memory* memory) : descriptor_(descriptor), memory_(memory) {}
  Name Append(std::string_view text, Kind kind);
  bool Spells(Name name, std::string_view text) const;

  const int descriptor_;
  Memory* const memory_;
  // An open-addressed set of the names. It is private, so a fork has its own copy.
  std::array<std::atomic<Name>, kSlots> slots_{};
  std::atomic<uint32_t> names_ = 0;
};

}  // namespace steptrace::ring
