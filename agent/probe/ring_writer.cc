#include "ring_writer.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>

#include <algorithm>
#include <cstring>
#include <functional>
#include <new>

namespace steptrace::ring {

std::unique_ptr<Writer> Writer::Create() {
  // Going past this limit would raise a signal that ends the process.
  rlimit file_size = {};
  if (getrlimit(RLIMIT_FSIZE, &file_size) != 0 || file_size.rlim_cur < sizeof(Memory))
    return nullptr;
  const int first = memfd_create("steptrace", MFD_CLOEXEC | MFD_ALLOW_SEALING);
  if (first < 0) return nullptr;
  // With a standard stream closed, the program's output would land in the ring.
  const int descriptor = fcntl(first, F_DUPFD_CLOEXEC, 3);
  close(first);
  void* memory = MAP_FAILED;
  if (ftruncate(descriptor, sizeof(Memory)) == 0 &&
      fcntl(descriptor, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0) {
    memory = mmap(nullptr, sizeof(Memory), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  }
  if (memory == MAP_FAILED) {
    close(descriptor);
    return nullptr;
  }
  std::unique_ptr<Writer> writer(new (std::nothrow)
                                     Writer(descriptor, static_cast<Memory*>(memory)));
  if (!writer) return nullptr;
  Header& header = writer->header();
  header.magic = kMagic;
  header.version = kVersion;
  header.pid = static_cast<uint32_t>(getpid());
  header.names_used = 4;
  header.step = 1;
  if (getrandom(&header.id, sizeof header.id, GRND_NONBLOCK) != sizeof header.id) return nullptr;
  return writer;
}

Writer::~Writer() {
  munmap(memory_, sizeof(Memory));
  close(descriptor_);
}

// The parent goes on adding names, but never changes one.
void Writer::Inherit(const Writer& parent) {
  const Header& theirs = parent.memory_->header;
  for (size_t at = 0; at < kTags; ++at) header().tags[at] = theirs.tags[at].load();
  header().names_used = std::min(theirs.names_used.load(), kNameBytes);
  std::memcpy(memory_->names.data(), parent.memory_->names.data(), header().names_used);
  for (size_t at = 0; at < kSlots; ++at) slots_[at] = parent.slots_[at].load();
  names_ = parent.names_.load();
}

Name Writer::Append(std::string_view text, Kind kind) {
  const auto length = static_cast<uint32_t>(text.size());
  const uint32_t size = (length + 7) / 4 * 4;
  uint32_t place = header().names_used.load();
  do {
    if (place > kNameBytes - size || names_ >= kSlots / 4 * 3) return MakeName(kind, 0);
  } while (!header().names_used.compare_exchange_weak(place, place + size));
  ++names_;
  std::memcpy(&memory_->names[place], &length, 4);
  std::ranges::copy(text, memory_->names.data() + place + 4);
  return MakeName(kind, place);
}

bool Writer::Spells(Name name, std::string_view text) const {
  const char* entry = &memory_->names[PlaceOf(name)];
  uint32_t length = 0;
  std::memcpy(&length, entry, 4);
  return length == text.size() && PlaceOf(name) + 4 + length <= kNameBytes &&
         std::string_view(entry + 4, length) == text;
}

Name Writer::Intern(std::string_view text, Kind kind) {
  text = text.substr(0, kLongestName);
  Name added = 0;
  for (size_t at = std::hash<std::string_view>()(text) + static_cast<size_t>(kind);; ++at) {
    std::atomic<Name>& slot = slots_[at % kSlots];
    Name name = slot.load(std::memory_order_acquire);
    if (name == 0) {
      if (added == 0) added = Append(text, kind);
      if (PlaceOf(added) == 0 || slot.compare_exchange_strong(name, added)) return added;
    }
    if (KindOf(name) == kind && Spells(name, text)) return name;
  }
}

void Writer::Tag(Name key, Name value) {
  if (PlaceOf(key) == 0) return;
  const uint64_t tag = uint64_t{key} << 32 | value;
  for (std::atomic<uint64_t>& slot : header().tags) {
    uint64_t held = 0;
    if (slot.compare_exchange_strong(held, tag)) return;
    if (held >> 32 == key) return slot.store(tag);
  }
}

}  // namespace steptrace::ring
