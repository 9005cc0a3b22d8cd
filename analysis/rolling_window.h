// The figures of one rank's latest steps.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>

#include "trace/vocabulary.h"

namespace steptrace {

// Over the window's whole steps, or its partial ones if it has no others. Shares divide total by
// total.
struct RollingFigures {
  static constexpr std::array<double, 3> kQuantiles = {0.5, 0.95, 1};
  // A rank's busiest streams get a share each. The rest of each GPU's are summed as "other".
  static constexpr size_t kMaxStreams = 32;
  // The first this many get a throughput.
  static constexpr size_t kMaxCounts = 8;

  struct Spread {
    std::array<int64_t, kQuantiles.size()> quantiles_ns{};
    // Of all the steps that were ever added, and not only the window's.
    uint64_t count = 0;
    double sum_ns = 0;
  };
  struct Shares {
    double busy = 0, compute = 0, exposed_comm = 0, exposed_copy = 0;
    std::map<std::string, double> streams;
  };
  struct Device {
    std::optional<Shares> shares;
    std::optional<int64_t> peak_allocated_bytes;
    std::optional<int64_t> peak_reserved_bytes;
    std::optional<int64_t> peak_used_bytes;
    std::optional<int64_t> capacity_bytes;
    // The latest step's.
    std::optional<uint32_t> sm_clock_mhz;
    // The steps that have samples, and those in which each of kThrottleReasons held.
    uint64_t sampled_steps = 0;
    std::array<uint64_t, kThrottleReasons.size()> throttled_steps{};
  };

  bool partial = false;
  // Absent when the window holds only whole captures, which are not steps.
  std::optional<Spread> duration;
  std::optional<Spread> period;
  std::optional<double> input_share;
  // Of the period, for other ranks.
  std::optional<double> wait_share;
  // The latest.
  std::optional<double> loss;
  // Each count, for a second.
  std::map<std::string, double> throughput;
  // Shares of the period.
  std::map<std::string_view, double> phases;
  std::map<int32_t, Device> devices;
  std::optional<int64_t> last_step;
  // In Unix time.
  std::optional<int64_t> last_step_end_ns;
};

// Holds the steps that ended within `length_ns` of the latest, by the rank's own clock.
class RollingWindow {
 public:
  explicit RollingWindow(int64_t length_ns) : length_ns_(length_ns) {}

  // Steps may come in any order. `arrival_ns` is in Unix time. Returns whether the step is now
  // the latest.
  bool Add(const pb::Step& step, const pb::Capture& capture, int64_t arrival_ns);

  RollingFigures Figures() const;

 private:
  struct Held {
    int64_t end_ns;
    bool partial;
    // Serialized, which is a fifth of the size.
    std::string step;
  };
  struct Totals {
    uint64_t count = 0;
    double duration_ns = 0;
    double period_ns = 0;
  };
  struct Latest {
    std::optional<int64_t> number;
    uint64_t process = 0;
    pb::Clock clock = pb::CLOCK_NONE;
    bool in_the_future = false;
    bool window = false;
  };

  int64_t length_ns_;
  // By their ends.
  std::deque<Held> steps_;
  Latest latest_;
  // Of whole steps, then of partial ones.
  std::array<Totals, 2> totals_;
};

// A rank's figures from its traces, with what only its logs give.
RollingFigures Combine(RollingFigures traced, const RollingFigures& logged);

}  // namespace steptrace
