#include "analysis/roster.h"

#include <algorithm>
#include <optional>
#include <tuple>

namespace steptrace {
namespace {

bool SameProcess(const pb::Capture& a, const pb::Capture& b) {
  return a.process() == b.process() &&
         (a.host() == b.host() || a.host().empty() || b.host().empty());
}

// Whether its times say nothing of when it was taken.
bool CountsFromItsStart(const pb::Capture& capture) {
  return capture.clock() != pb::CLOCK_EPOCH && capture.start_ns() < 3600 * kSecond;
}

// Logs come first. Where times give no order, step numbers do, and then the order of arrival.
auto OrderOf(const pb::CaptureState& state) {
  const pb::Capture& capture = state.capture();
  const bool timeless = CountsFromItsStart(capture);
  return std::tuple(!capture.logged(), capture.clock(), timeless ? 0 : capture.start_ns(),
                    capture.segment(), timeless ? state.first_step() : 0,
                    timeless ? state.first_arrival_ns() : 0, capture.start_ns(), state.id());
}

// One process's captures may touch at their edges. Two processes' overlap for most of their length.
bool Concurrent(const pb::Capture& earlier, const pb::Capture& later) {
  if (earlier.live()) return earlier.end_ns() > later.start_ns();
  const int64_t shorter =
      std::min(earlier.end_ns() - earlier.start_ns(), later.end_ns() - later.start_ns());
  // On one host, two such captures may as well be one after the other.
  if (CountsFromItsStart(earlier) && !earlier.host().empty()) return false;
  return earlier.clock() == later.clock() && earlier.end_ns() - later.start_ns() > shorter / 2;
}

// A process with neither a rank nor steps, beside one that has steps, only started that one.
void PassOverLaunchers(std::span<pb::CaptureState> captures) {
  for (pb::CaptureState& state : captures) {
    const auto trains_meanwhile = [&](const pb::CaptureState& other) {
      return other.capture().live() && other.steps() > 0 && !other.windowed() &&
             other.capture().start_ns() < state.capture().end_ns() &&
             state.capture().start_ns() < other.capture().end_ns();
    };
    if (state.windowed() && !HasFirmRank(state.capture()) &&
        std::ranges::any_of(captures, trains_meanwhile))
      state.clear_steps();
  }
}

using Entry = Roster::Entry;

void AssignRanks(std::span<Entry* const> entries) {
  absl::flat_hash_map<uint32_t, const pb::Capture*> holders;
  std::vector<Entry*> unranked;
  for (Entry* entry : entries) {
    const pb::Capture& capture = entry->state.capture();
    const auto holder = holders.find(capture.rank());
    const bool contested = holder != holders.end() && Concurrent(*holder->second, capture);
    if (capture.rank_source() == pb::RANK_SOURCE_NONE || (contested && !HasFirmRank(capture))) {
      unranked.push_back(entry);
    } else {
      entry->rank = capture.rank();
      holders[entry->rank] = &capture;
    }
  }
  // Processes in different containers can have the same id. Each list holds the latest capture
  // of every process that goes by one.
  absl::flat_hash_map<std::string, std::vector<const Entry*>> namesakes;
  uint32_t next_rank = 0;
  for (Entry* entry : unranked) {
    const pb::Capture& capture = entry->state.capture();
    std::vector<const Entry*>& latest = namesakes[capture.live() ? "" : capture.process()];
    const auto could_be = [&](const Entry* other) {
      // A live process that comes after another is its next attempt.
      return (capture.live() || SameProcess(other->state.capture(), capture)) &&
             !Concurrent(other->state.capture(), capture);
    };
    auto same = std::ranges::find_if(latest, [&](const Entry* other) {
      return could_be(other) && other->state.capture().origin() == capture.origin();
    });
    if (same == latest.end()) same = std::ranges::find_if(latest, could_be);
    if (same != latest.end()) {
      entry->rank = std::exchange(*same, entry)->rank;
      continue;
    }
    while (holders.contains(next_rank)) ++next_rank;
    entry->rank = next_rank++;
    latest.push_back(entry);
  }
}

// Returns whether each entry opens an attempt of its rank.
std::vector<bool> NumberSteps(std::span<Entry* const> entries) {
  struct Attempt {
    const pb::Capture* latest = nullptr;
    int64_t last_step = 0;
    std::optional<int64_t> last_own_step;
  };
  absl::flat_hash_map<uint32_t, Attempt> attempts;
  std::vector<bool> opens;
  for (Entry* entry : entries) {
    const pb::CaptureState& state = entry->state;
    const bool own_numbers = state.capture().numbered() && state.steps() > 0;
    Attempt& attempt = attempts[entry->rank];
    opens.push_back(attempt.latest == nullptr || state.capture().live() ||
                    !SameProcess(*attempt.latest, state.capture()) ||
                    attempt.latest->segment() < state.capture().segment() ||
                    (own_numbers && attempt.last_own_step >= state.first_step()));
    if (opens.back()) attempt = {};
    attempt.latest = &state.capture();
    if (own_numbers) {
      attempt.last_own_step = attempt.last_step = state.last_step();
    } else if (state.steps() > 0) {
      entry->step_offset = attempt.last_step;
      attempt.last_step =
          std::min(attempt.last_step + std::max<int64_t>(state.last_step(), 0), kTimeLimit);
    }
  }
  return opens;
}

// Ranks that start together get the same number, even if some left no trace of an earlier attempt.
void NumberAttempts(std::span<Entry* const> entries, const std::vector<bool>& opens) {
  absl::flat_hash_map<uint32_t, uint32_t> of_rank;
  uint32_t of_job = 1;
  for (size_t first = 0, end = 0; first < entries.size(); first = end) {
    // The captures from `first` to before `end` overlap in time.
    int64_t end_ns = entries[first]->state.capture().end_ns();
    do {
      end_ns = std::max(end_ns, entries[end]->state.capture().end_ns());
      const pb::Capture& capture = entries[end]->state.capture();
      if (capture.live()) of_job = std::max(of_job, capture.segment() + 1);
      if (opens[end]) of_job = std::max(of_job, of_rank[entries[end]->rank] + 1);
    } while (++end < entries.size() && entries[end]->state.capture().start_ns() < end_ns);
    for (size_t at = first; at < end; ++at) {
      uint32_t& attempt = of_rank[entries[at]->rank];
      if (opens[at]) attempt = std::max(of_job, attempt + 1);
      entries[at]->attempt = attempt;
    }
  }
}

}  // namespace

bool IsComplete(const pb::CaptureState& state) {
  const pb::Capture& capture = state.capture();
  const auto holds_all = [&](const google::protobuf::RepeatedField<uint32_t>& ranges,
                             uint32_t count) {
    if (ranges.empty()) return count == 0;
    return ranges.size() == 2 && ranges[0] == 0 && (!capture.has_size() || ranges[1] == count);
  };
  return holds_all(state.block_ranges(), capture.size().blocks()) &&
         holds_all(state.run_ranges(), capture.size().step_runs());
}

bool Replaces(const pb::CaptureState& richer, const pb::CaptureState& poorer) {
  const pb::Capture& a = richer.capture();
  const pb::Capture& b = poorer.capture();
  if (a.has_copy_of() || b.has_copy_of()) return b.has_copy_of() && b.copy_of() == richer.id();
  // A file that was cut may have lost its rank with its end.
  if (!b.replaceable() || a.family() != b.family() || (HasFirmRank(b) && a.rank() != b.rank())) {
    return false;
  }
  return std::tuple(a.richness(), a.size().events(), !a.replaceable(), richer.id()) >
         std::tuple(b.richness(), b.size().events(), false, poorer.id());
}

Roster::Roster(std::vector<pb::CaptureState> captures) {
  std::erase_if(captures, [](const pb::CaptureState& state) { return state.replaced(); });
  std::ranges::sort(captures, {}, OrderOf);
  PassOverLaunchers(captures);
  entries_.reserve(captures.size());
  for (pb::CaptureState& state : captures) {
    by_id_[state.id()] = entries_.size();
    const uint32_t rank = state.capture().rank();
    entries_.push_back({std::move(state), rank});
  }
  // A log, a trace and the live capture of one rank are not three processes, so each kind is worked
  // out by itself.
  for (const auto& kind : {std::pair{true, false}, {false, false}, {false, true}}) {
    std::vector<Entry*> entries;
    for (Entry& entry : entries_) {
      const pb::Capture& capture = entry.state.capture();
      if (std::pair(capture.logged(), capture.live()) == kind && IsRank(entry.state))
        entries.push_back(&entry);
    }
    AssignRanks(entries);
    NumberAttempts(entries, NumberSteps(entries));
  }
}

const Roster::Entry* Roster::Find(uint64_t capture_id) const {
  const auto found = by_id_.find(capture_id);
  return found == by_id_.end() ? nullptr : &entries_[found->second];
}

}  // namespace steptrace
