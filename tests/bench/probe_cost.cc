// With no argument, prints the nanoseconds that a span takes. With one, records 20,000 events a
// second for that many seconds.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "steptrace.h"

namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

// In bursts that an agent can keep up with, since a dropped span costs less.
void TimeSpans() {
  constexpr int kSpans = 50'000;
  const steptrace_name name = steptrace_intern("op", STEPTRACE_OTHER);
  std::vector<double> costs;
  for (int burst = 0; burst < 21; ++burst) {
    steptrace_step_begin(STEPTRACE_NONE);
    const Clock::time_point start = Clock::now();
    for (int span = 0; span < kSpans; ++span) {
      steptrace_begin(name);
      steptrace_end(name);
    }
    costs.push_back(std::chrono::duration<double, std::nano>(Clock::now() - start).count() /
                    kSpans);
    steptrace_step_end();
    std::this_thread::sleep_for(300ms);
  }
  std::ranges::sort(costs);
  std::printf("%.1f\n", costs[costs.size() / 2]);
}

void Record(int seconds) {
  std::vector<steptrace_name> names(300);
  for (size_t at = 0; at < names.size(); ++at)
    names[at] =
        steptrace_intern((std::string(150, 'x') + std::to_string(at)).c_str(), STEPTRACE_OTHER);
  std::mt19937 random;
  Clock::time_point next = Clock::now();
  for (int step = 0; step < 10 * seconds; ++step) {
    steptrace_step_begin(STEPTRACE_NONE);
    int64_t time_ns = steptrace_now();
    std::this_thread::sleep_until(next += 100ms);
    for (size_t span = 0; span < 2000; ++span) {
      const int64_t start_ns = time_ns + 1000 + static_cast<int64_t>(random() % 1000);
      time_ns = start_ns + 20'000 + static_cast<int64_t>(random() % 4000);
      steptrace_span(names[span % names.size()], start_ns, time_ns);
    }
    steptrace_step_end();
  }
}

}  // namespace

int main(int argc, char** argv) {
  argc > 1 ? Record(std::stoi(argv[1])) : TimeSpans();
  return 0;
}
