// Decides when the files in some folders are ready to be read.
#pragma once

#include <chrono>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "agent/file_listing.h"
#include "agent/ledger.h"

namespace steptrace {

// It lists the folders each time, because inotify hears nothing of what other hosts write to NFS.
// For the same reason it never compares a file's time with this host's clock. Not thread-safe.
class Watcher {
 public:
  using Clock = std::chrono::steady_clock;

  struct Ready {
    ListedFile file;
    // It has been unchanged for so long that its writer is taken to be gone.
    bool abandoned;
  };

  Watcher(std::vector<std::filesystem::path> folders, std::filesystem::path excluded,
          Clock::duration settle)
      : folders_(std::move(folders)), excluded_(std::move(excluded)), settle_(settle) {}

  // The files that the ledger lacks and that are the same as at the last scan, oldest first. Paths
  // that cannot be listed come too, with their status.
  std::vector<Ready> Scan(const Ledger& ledger, Clock::time_point now);

  // Leaves the file out until it changes, or for the settling time. Returns false if this version
  // of it was put off before.
  bool PutOff(const ListedFile& file, Clock::time_point now);

  // Whether the last scan saw no file that is still to be read or to be finished.
  bool caught_up() const { return caught_up_; }

 private:
  struct Sighting {
    FileVersion version;
    Clock::time_point since;
    std::optional<Clock::time_point> put_off_until;
  };

  const std::vector<std::filesystem::path> folders_;
  const std::filesystem::path excluded_;
  const Clock::duration settle_;
  absl::flat_hash_map<std::string, Sighting> sightings_;
  bool caught_up_ = false;
};

}  // namespace steptrace
