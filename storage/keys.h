// The layout of keys, which docs/formats.md gives as a table. Numbers are big-endian, and signed
// ones have their top bit flipped, so that keys sort as their numbers do.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include <optional>
#include "steptrace/v1/store.pb.h"
#include "trace/vocabulary.h"

namespace steptrace {

// A key's first byte.
enum class KeyKind : char {
  kBlock = 'B',
  kCapture = 'C',
  kDetails = 'D',
  kArrival = 'E',
  kFindings = 'F',
  kHeartbeat = 'G',
  kChunk = 'H',
  kNotable = 'I',
  kJob = 'J',
  kSparedArrival = 'K',
  kMembership = 'M',
  kJobStep = 'N',
  kHolding = 'P',
  kRollup = 'R',
  kStepRun = 'S',
  kSummaryArrival = 'T',
  kSubtotal = 'U',
};

// The kinds whose keys start with a job.
inline constexpr std::array kJobKinds = {KeyKind::kBlock,    KeyKind::kCapture, KeyKind::kDetails,
                                         KeyKind::kFindings, KeyKind::kChunk,   KeyKind::kNotable,
                                         KeyKind::kJob,      KeyKind::kJobStep, KeyKind::kRollup,
                                         KeyKind::kStepRun,  KeyKind::kSubtotal};

// Arrivals are listed by what is next to expire of them: their events, the events around notable
// times, which were spared at first, and their steps.
enum class Tier : uint8_t { kEvents, kSparedEvents, kSteps };
inline constexpr std::array kTiers = {Tier::kEvents, Tier::kSparedEvents, Tier::kSteps};

class Key {
 public:
  explicit Key(KeyKind kind) : bytes_(1, static_cast<char>(kind)) {}
  explicit Key(Tier tier);
  Key(Tier tier, const pb::Arrival& arrival);
  // The job's part is the hash of its name, the name's length, and the name.
  Key(KeyKind kind, std::string_view job);
  // Job, then device: the capture's rank and one of its GPUs, or its host.
  Key(KeyKind kind, std::string_view job, const pb::Capture& capture, int32_t device);
  explicit Key(const pb::Heartbeat& heartbeat);

  Key& Unsigned(uint64_t value, int bytes = 8);
  Key& Signed(int64_t value) { return Unsigned(static_cast<uint64_t>(value) ^ kSignBit); }
  Key& Text(std::string_view text) {
    bytes_ += text;
    return *this;
  }
  // How the key of every record that has a time ends.
  Key& TimeAndId(int64_t time_ns, uint64_t capture_id, uint32_t index) {
    return Signed(time_ns).Unsigned(capture_id).Unsigned(index, 4);
  }

  const std::string& bytes() const { return bytes_; }
  // The first key that follows all those which start with this one.
  std::string End() const;

  // These read the end of a key.
  static int64_t LastSigned(std::string_view key);
  static uint64_t CaptureId(std::string_view key);

 private:
  static constexpr uint64_t kSignBit = uint64_t{1} << 63;

  std::string bytes_;
};

Key KeyOfRun(std::string_view job, const pb::CaptureState& capture, int64_t start_ns,
             uint32_t index);

struct KeyRange {
  std::string first;
  std::string after;
};

// The keys of one of kJobKinds that are in a partition.
KeyRange RangeOfPartition(KeyKind kind, uint32_t partition, uint32_t count);
// Absent for a key that is of no partition.
std::optional<uint32_t> PartitionOfKey(std::string_view key, uint32_t count);

}  // namespace steptrace
