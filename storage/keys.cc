#include "storage/keys.h"

#include <limits>
#include "storage/partitions.h"

namespace steptrace {
namespace {

// The eight bytes that end `from_end` bytes before the key does.
uint64_t ReadBack(std::string_view key, size_t from_end) {
  uint64_t value = 0;
  for (const char byte : key.substr(key.size() - from_end - 8, 8)) {
    value = (value << 8) | static_cast<uint8_t>(byte);
  }
  return value;
}

}  // namespace

Key::Key(Tier tier)
    : Key(tier == Tier::kEvents         ? KeyKind::kArrival
          : tier == Tier::kSparedEvents ? KeyKind::kSparedArrival
                                        : KeyKind::kSummaryArrival) {}

Key::Key(Tier tier, const pb::Arrival& arrival) : Key(tier) {
  Signed(arrival.arrival_ns()).Unsigned(Hash(arrival.job())).Unsigned(arrival.serial());
}

Key::Key(KeyKind kind, std::string_view job) : Key(kind) {
  bytes_.reserve(job.size() + 40);
  Unsigned(Hash(job)).Unsigned(job.size(), 1).Text(job);
}

Key::Key(KeyKind kind, std::string_view job, const pb::Capture& capture, int32_t device)
    : Key(kind, job) {
  const bool ranked = capture.rank_source() != pb::RANK_SOURCE_NONE;
  Unsigned(ranked ? capture.rank() : std::numeric_limits<uint32_t>::max(), 4);
  Unsigned(static_cast<uint32_t>(device) + 1, 4);
}

Key::Key(const pb::Heartbeat& heartbeat) : Key(KeyKind::kHeartbeat) {
  Text(heartbeat.agent());
  if (heartbeat.has_partition()) Unsigned(heartbeat.partition());
}

Key& Key::Unsigned(uint64_t value, int bytes) {
  for (int shift = 8 * (bytes - 1); shift >= 0; shift -= 8)
    bytes_ += static_cast<char>(value >> shift);
  return *this;
}

std::string Key::End() const {
  std::string end = bytes_;
  while (end.back() == '\xFF') end.pop_back();
  ++end.back();
  return end;
}

int64_t Key::LastSigned(std::string_view key) {
  return static_cast<int64_t>(ReadBack(key, 0) ^ kSignBit);
}

uint64_t Key::CaptureId(std::string_view key) { return ReadBack(key, 4); }

Key KeyOfRun(std::string_view job, const pb::CaptureState& capture, int64_t start_ns,
             uint32_t index) {
  Key key(KeyKind::kStepRun, job, capture.capture(), kHost);
  key.TimeAndId(start_ns, capture.id(), index);
  return key;
}

KeyRange RangeOfPartition(KeyKind kind, uint32_t partition, uint32_t count) {
  const auto start = [&](uint32_t of) {
    return of < count ? Key(kind).Unsigned(FirstHashOf(of, count), 4).bytes() : Key(kind).End();
  };
  return {start(partition), start(partition + 1)};
}

std::optional<uint32_t> PartitionOfKey(std::string_view key, uint32_t count) {
  if (key.size() < 9) return std::nullopt;
  const auto kind = static_cast<KeyKind>(key[0]);
  if (kind == KeyKind::kHeartbeat || kind == KeyKind::kHolding) return ReadBack(key, 0);
  if (std::ranges::contains(kJobKinds, kind))
    return PartitionOfHash(ReadBack(key.substr(0, 9), 0), count);
  if (key.size() < 25) return std::nullopt;
  return PartitionOfHash(ReadBack(key, 8), count);
}

}  // namespace steptrace
