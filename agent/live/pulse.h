// When a process last got somewhere, and how long its steps usually take.
#pragma once

#include <algorithm>
#include <deque>

#include "agent/probe/ring.h"
#include "trace/sorting.h"

namespace steptrace {

class Pulse {
 public:
  // `steps` have ended before, and nothing is known of the time before `since_ns`.
  Pulse(int64_t steps, int64_t since_ns) : steps_(steps), last_ns_(since_ns) {}

  // The event need not be sound.
  void Note(const ring::Event& event) {
    const ring::Kind kind = ring::KindOf(event.name);
    const bool is_step = event.type == ring::Type::kStep;
    // A process that has yet to step is getting somewhere as long as it does anything.
    const bool counts =
        event.type == ring::Type::kSpan &&
        (steps_ == 0 || kind == ring::Kind::kCheckpoint || kind == ring::Kind::kEvaluation);
    if (is_step || counts) last_ns_ = std::max(last_ns_, event.end_ns);
    if (!is_step || event.start_ns < 0 || event.end_ns < event.start_ns) return;
    steps_ = std::max(steps_, event.b);
    lengths_.push_back(event.end_ns - event.start_ns);
    if (lengths_.size() > 15) lengths_.pop_front();
  }

  int64_t steps() const { return steps_; }
  int64_t last_ns() const { return last_ns_; }
  int64_t usual_ns() const { return static_cast<int64_t>(std::min(Median(lengths_), 1e18)); }

 private:
  int64_t steps_;
  int64_t last_ns_;
  std::deque<int64_t> lengths_;
};

}  // namespace steptrace
