#include "agent/watcher.h"

#include <algorithm>

namespace steptrace {

std::vector<Watcher::Ready> Watcher::Scan(const Ledger& ledger, Clock::time_point now) {
  std::vector<ListedFile> files;
  for (const std::filesystem::path& folder : folders_) ListFiles(folder, excluded_, files);
  std::vector<Ready> ready;
  absl::flat_hash_map<std::string, Sighting> sightings;
  caught_up_ = true;
  for (ListedFile& file : files) {
    // Kineto writes under this ending, and renames the file when it is whole.
    if (file.path.extension() == ".tmp" || (file.status.ok() && ledger.Has(file))) continue;
    const auto last = sightings_.find(file.path.native());
    const bool unchanged = last != sightings_.end() && last->second.version == file.version;
    const Sighting sighting = unchanged ? last->second : Sighting{file.version, now};
    // A file that is put off even after it has settled is one that cannot be read.
    caught_up_ =
        caught_up_ && (file.status.ok() ? sighting.put_off_until > sighting.since + 2 * settle_
                                        : sighting.put_off_until.has_value());
    const bool first_listing = sightings.emplace(file.path.native(), sighting).second;
    if (first_listing && unchanged && now >= sighting.put_off_until.value_or(now)) {
      ready.push_back({std::move(file), now - sighting.since >= settle_});
    }
  }
  sightings_ = std::move(sightings);
  std::ranges::stable_sort(ready, {},
                           [](const Ready& entry) { return entry.file.version.modified_ns; });
  return ready;
}

bool Watcher::PutOff(const ListedFile& file, Clock::time_point now) {
  return !std::exchange(sightings_[file.path.native()].put_off_until, now + settle_).has_value();
}

}  // namespace steptrace
