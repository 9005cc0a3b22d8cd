// The batches that the collector has yet to acknowledge, on disk, a file each.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>

#include "absl/status/statusor.h"
#include "trace/vocabulary.h"

namespace steptrace {

// Batches are numbered in the order of appending. It is thread-safe. The caller keeps other
// processes out of the folder.
class Spool {
 public:
  // New batches are numbered from at least `first_number`.
  static absl::StatusOr<std::unique_ptr<Spool>> Open(const std::filesystem::path& folder,
                                                     uint64_t cap_bytes, uint64_t first_number);

  // Waits until the spool is below its cap, which it may then pass by one batch. False if stopped.
  bool WaitForRoom(const std::stop_token& stop);

  // Returns once the batch is synced to disk.
  absl::Status Append(const pb::Batch& batch);

  // Waits for the first batch numbered `from` or higher. Absent if stopped.
  std::optional<uint64_t> WaitForBatch(uint64_t from, const std::stop_token& stop);

  // Fails with kDataLoss if its file is damaged.
  absl::StatusOr<pb::Batch> Read(uint64_t number) const;

  void Remove(uint64_t number);
  // Moves the batch out of the way, and returns where it went. Once as much as the cap is set
  // aside, it deletes the batch instead.
  std::optional<std::filesystem::path> SetAside(uint64_t number);

  // Waits until no batch numbered below `end` is left. False if the deadline comes first.
  bool WaitUntilSent(uint64_t end, std::chrono::steady_clock::time_point deadline);

  uint64_t next_number() const;
  uint64_t bytes() const;
  uint64_t cap_bytes() const { return cap_bytes_; }
  // Running jobs may go past the cap, as far as this.
  bool overfull() const { return bytes() >= cap_bytes_ + cap_bytes_ / 4; }

 private:
  Spool(std::filesystem::path folder, uint64_t cap_bytes)
      : folder_(std::move(folder)), cap_bytes_(cap_bytes) {}
  std::filesystem::path PathOf(uint64_t number) const;
  void Unlist(uint64_t number);

  const std::filesystem::path folder_;
  const uint64_t cap_bytes_;
  std::mutex append_mutex_;
  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  std::map<uint64_t, uint64_t> sizes_;
  uint64_t bytes_ = 0;
  uint64_t aside_bytes_ = 0;
  uint64_t next_number_ = 0;
};

}  // namespace steptrace
