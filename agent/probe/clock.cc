#include "clock.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <string_view>

namespace steptrace::probe {

void ThreadClock::Calibrate() {
  const int file = open("/sys/devices/system/clocksource/clocksource0/current_clocksource",
                        O_RDONLY | O_CLOEXEC);
  std::array<char, 32> source = {};
  const bool trusted = read(file, source.data(), source.size() - 1) > 0 &&
                       source.data() == std::string_view("tsc\n");
  close(file);
  if (!trusted || rate_ != 0) return;
  // The cycles enclose the time, so any delay makes the rate lower. A long one spoils it.
  const uint64_t first = Cycles();
  const int64_t start_ns = probe::NowNs();
  const uint64_t second = Cycles();
  poll(nullptr, 0, 100);
  const uint64_t third = Cycles();
  const int64_t end_ns = probe::NowNs();
  const auto cycles = static_cast<double>(Cycles() - first);
  if (static_cast<double>(third - second) < 0.9995 * cycles || cycles == 0) return;
  // NTP can slow the system's clock by 0.05%.
  rate_ = static_cast<uint64_t>(0.999 * 0x1p32 * static_cast<double>(end_ns - start_ns) / cycles);
}

}  // namespace steptrace::probe
