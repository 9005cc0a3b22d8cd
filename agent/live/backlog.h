// Holds a live process's events until their steps are complete.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "agent/probe/ring.h"
#include "steptrace/v1/progress.pb.h"
#include "trace/step_cutter.h"

namespace steptrace {

// Where a process was, no later than when its last event was added.
struct Moment {
  int64_t now_ns = 0;
  bool step_open = false;
  // A value may still come for the last step.
  bool between_steps = false;
  // No more events will come.
  bool ended = false;
  // Events that the probe has dropped since it began.
  uint64_t dropped = 0;
  // When tracing of its GPUs began and stopped, or zero.
  int64_t device_start_ns = 0;
  int64_t device_stop_ns = 0;
  // Since when it has been waiting for input, or zero.
  int64_t input_start_ns = 0;
};

struct HeldEvent {
  ring::Event event;
  uint64_t position;
  // The host time that decides its step.
  int64_t key_ns;
};

// Some consecutive steps, or none, with their events.
struct Stretch {
  // Its source, markers, flaws and the step before are set.
  Cut cut;
  std::vector<HeldEvent> events;
  // Events of other stretches that bear on this one.
  std::vector<ring::Event> neighbours;
  // Set if its one step is overdue, and will be taken again with a higher revision: how many such
  // steps come before it.
  std::optional<uint32_t> provisional_place;
  uint32_t revision = 0;
};

inline pb::Flaw FlawOf(const ring::Event& loss) {
  return (loss.flags & ring::kUntimed) != 0 ? pb::FLAW_EVENT_UNTIMED : pb::FLAW_EVENT_DROPPED;
}

// Whether an event can be true, if all are to lie within `times`.
bool IsSound(const ring::Event& event, Interval times);
// The times that a live event can have.
Interval PlausibleLiveTimes();

// Not thread-safe.
class Backlog {
 public:
  // `sent` must outlive it, and is kept up to date. To carry on from an earlier agent, add the
  // events from its `tail` again.
  explicit Backlog(pb::Progress::Sent& sent);

  // The event must be sound. False if it is a step that starts before the last one ended.
  bool Add(const ring::Event& event, uint64_t position);
  // The ordinal for a step that the probe itself will never end.
  int64_t NextOrdinal() const {
    return (steps_.empty() ? sent_.ordinal() : steps_.back().event.b) + 1;
  }
  std::optional<int64_t> LastStep() const {
    if (!steps_.empty()) return steps_.back().event.a;
    return sent_.ordinal() > 0 ? std::optional(sent_.last_step()) : std::nullopt;
  }
  // Marks the next step as incomplete.
  void NoteLoss(pb::Flaw flaw, uint64_t count) { AddFlaw(flaw, count, *sent_.mutable_flaws()); }

  // Call it until it gives nothing. `position` is that of the next event.
  std::optional<Stretch> Take(const Moment& moment, uint64_t position);

  // A process cannot make its agent hold more than this many events, at 72 bytes each.
  bool full() const { return events_.size() + steps_.size() >= size_t{1} << 20; }

 private:
  using Launches = absl::flat_hash_map<int64_t, int64_t>;
  // What has arrived of a step's GPU work.
  struct Arrivals {
    int64_t window_end_ns;
    bool complete;
  };

  Launches FindLaunches() const;
  std::vector<Arrivals> FindArrivals(size_t count, const Moment& moment,
                                     const Launches& launches) const;
  void FlagLosses(const Launches& launches, Cut& cut) const;
  std::optional<Stretch> TakeSteps(const Moment& moment);
  std::optional<Stretch> TakeOverdue(const Moment& moment);
  std::optional<Stretch> TakeWindows(const Moment& moment);
  void Fill(int64_t host_ns, int64_t work_ns, const Launches& launches, Stretch& stretch);
  void Carry(const Stretch& stretch);
  void DropSent();

  pb::Progress::Sent& sent_;
  std::vector<HeldEvent> events_;
  std::deque<HeldEvent> steps_;
  std::vector<ring::Event> carried_;
  // Events before this position may have been sent by an earlier agent.
  uint64_t replay_end_;
  int64_t synced_ns_ = 0;
  // The names of the values and counts of the last step, and of the one after it.
  absl::flat_hash_set<ring::Name> last_readings_;
  absl::flat_hash_set<ring::Name> next_readings_;
};

}  // namespace steptrace
