#include "storage/readers.h"

namespace steptrace {

uint64_t Readers::Add(const Reader& reader) {
  const std::lock_guard lock(mutex_);
  readers_[next_number_] = &reader;
  return next_number_++;
}

void Readers::Remove(uint64_t number) {
  const std::lock_guard lock(mutex_);
  readers_.erase(number);
}

uint64_t Readers::next_number() const {
  const std::lock_guard lock(mutex_);
  return next_number_;
}

bool Readers::AnyBefore(uint64_t number) const {
  const std::lock_guard lock(mutex_);
  return !readers_.empty() && readers_.begin()->first < number;
}

void Readers::EvictBefore(uint64_t number) const {
  const std::lock_guard lock(mutex_);
  for (const auto& [own, reader] : readers_) {
    if (own < number && reader->evict) reader->evict();
  }
}

}  // namespace steptrace
