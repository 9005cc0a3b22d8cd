// The agent's side of a ring. It is safe whatever the other side writes, and whenever.
#pragma once

#include <algorithm>
#include <cstring>
#include <string>

#include "agent/probe/ring.h"

namespace steptrace::ring {

// For one thread. It uses no library, so that ThreadSanitizer can see all that it does.
class Reader {
 public:
  // Starts at `position`, or at the tail if that is further on.
  Reader(Memory& memory, uint64_t position)
      : memory_(memory), tail_(memory.header.tail.load()), position_(std::max(position, tail_)) {}

  // Calls `visit(event, position)` for each event that has been published, up to a ringful.
  template <typename Visit>
  void Read(Visit visit) {
    for (uint64_t count = 0; count < kRecords && IsPublished(position_); ++count, ++position_)
      visit(Event(memory_.records[position_ % kRecords].event), position_);
  }

  // For a process that has ended, whose threads may have died with a slot half written. Reads on
  // past those, and returns how many there were.
  template <typename Visit>
  uint64_t ReadToEnd(Visit visit) {
    // No more threads than this are writing at one instant.
    constexpr uint64_t kLongestHole = 1024;
    uint64_t lost = 0;
    for (uint64_t hole = 0, count = 0; hole < kLongestHole && count < kRecords; ++count) {
      const uint64_t position = position_ + hole++;
      if (!IsPublished(position)) continue;
      visit(Event(memory_.records[position % kRecords].event), position);
      lost += hole - 1;
      hole = 0;
      position_ = position + 1;
    }
    return lost;
  }

  // Lets the probe write over the events before `position`. Past half a ring, it lets go of more,
  // since holding on would cost new events for the sake of an agent's crash.
  void Release(uint64_t position) {
    tail_ = std::max({tail_, position, position_ - std::min(position_, kRecords / 2)});
    memory_.header.tail.store(tail_, std::memory_order_release);
  }

  // Not checked to be UTF-8.
  std::string Text(Name name) const {
    const uint32_t place = PlaceOf(name);
    uint32_t length = 0;
    if (place != 0 && place < kNameBytes) std::memcpy(&length, &memory_.names[place], 4);
    if (place == 0 || length > kLongestName || place + 4 + length > kNameBytes) return "(unnamed)";
    return {memory_.names.data() + place + 4, length};
  }

  uint64_t position() const { return position_; }

 private:
  bool IsPublished(uint64_t position) const {
    return memory_.records[position % kRecords].sequence.load(std::memory_order_acquire) ==
           position + 1;
  }

  Memory& memory_;
  uint64_t tail_;
  uint64_t position_;
};

}  // namespace steptrace::ring
