#include "collector/keeper.h"

#include <spdlog/spdlog.h>

#include "trace/pause.h"
#include "trace/quantities.h"
#include "trace/status.h"

namespace steptrace {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

// The events around incidents and slow steps are kept this many times as long.
constexpr int64_t kSparedFactor = 4;
// In percent of the cap: at the first it looks, and from the second it deletes down to the third.
constexpr uint64_t kLookAt = 90;
constexpr uint64_t kDeleteAt = 85;
constexpr uint64_t kDeleteTo = 70;
// Each deleted job slows reads a little until then.
constexpr uint64_t kMostJobsUnreclaimed = 256;

uint64_t Percent(uint64_t share, uint64_t bytes) { return bytes / 100 * share; }

}  // namespace

int64_t AgeingClock::Read(int64_t wall_ns, Clock::time_point now) {
  const int64_t elapsed_ns = std::chrono::nanoseconds(now - std::exchange(read_, now)).count();
  ns_ = ns_ ? std::min(wall_ns, *ns_ + elapsed_ns + elapsed_ns / 10) : wall_ns;
  return *ns_;
}

Keeper::Keeper(Store& store, Committer& committer, Retention retention)
    : store_(store), committer_(committer), retention_(retention) {
  if (store.max_bytes()) AllowWrites(*store.max_bytes());
  if (retention.events_ns || retention.steps_ns || store.max_bytes())
    thread_ = std::jthread([this](const std::stop_token& stop) { Work(stop); });
}

void Keeper::Work(const std::stop_token& stop) {
  const int64_t shortest_ns =
      std::min(retention_.events_ns.value_or(kTimeLimit), retention_.steps_ns.value_or(kTimeLimit));
  const std::chrono::nanoseconds period(std::clamp(shortest_ns / 20, kSecond / 2, 60 * kSecond));
  AgeingClock clock;
  Clock::time_point next_pass;
  absl::Status reported;
  do {
    const bool due = Clock::now() >= next_pass;
    if (!due && !(store_.max_bytes() && store_.written_bytes() >= next_look_bytes_)) continue;
    absl::Status status;
    if (due) {
      next_pass = Clock::now() + period;
      status = ExpireOld(clock.Read(NowNs(), Clock::now()), stop);
    }
    if (store_.max_bytes()) status.Update(MakeRoom(*store_.max_bytes(), stop));
    if (stop.stop_requested()) return;
    if (std::exchange(reported, status) != status && !status.ok())
      spdlog::error("retention cannot go on: {}", Message(status));
    if (status.ok()) continue;
    // Held requests would wait for ever, and hear nothing. A full disk still refuses them.
    committer_.AllowUpTo(UINT64_MAX);
    Pause(1s, stop);
  } while (Pause(50ms, stop));
}

absl::Status Keeper::Expire(Tier tier, int64_t before_ns, uint64_t most_bytes,
                            const std::stop_token& stop) {
  while (expired_.bytes < most_bytes) {
    if (stop.stop_requested()) return absl::CancelledError("stopped");
    std::optional<Expired> more;
    RETURN_IF_ERROR(committer_.Run([&](Applier& applier) {
      ASSIGN_OR_RETURN(more, applier.Expire(tier, before_ns, most_bytes - expired_.bytes, NowNs()));
      return absl::OkStatus();
    }));
    if (!more) break;
    expired_.Add(*more);
  }
  return absl::OkStatus();
}

absl::Status Keeper::Reclaim(const std::stop_token& stop) {
  RETURN_IF_ERROR(store_.Reclaim({}, stop));
  if (expired_.bytes > 0) {
    spdlog::info("retention deleted {}, {} and {}. The store takes {}",
                 Counted(expired_.events, "event"), Counted(expired_.steps, "step"),
                 Counted(expired_.jobs, "job"), HumanBytes(store_.StoredBytes()));
  }
  expired_ = {};
  reclaimed_once_ = true;
  return absl::OkStatus();
}

absl::Status Keeper::ExpireOld(int64_t now_ns, const std::stop_token& stop) {
  const int64_t steps_ns = retention_.steps_ns.value_or(kTimeLimit);
  const int64_t events_ns = std::min(retention_.events_ns.value_or(kTimeLimit), steps_ns);
  const int64_t spared_ns =
      events_ns > steps_ns / kSparedFactor ? steps_ns : events_ns * kSparedFactor;
  for (const auto& [tier, age_ns] : {std::pair{Tier::kEvents, events_ns},
                                     {Tier::kSparedEvents, spared_ns},
                                     {Tier::kSteps, steps_ns}}) {
    if (age_ns < kTimeLimit) RETURN_IF_ERROR(Expire(tier, now_ns - age_ns, UINT64_MAX, stop));
  }
  // Reclaiming rewrites the summaries, so it waits until it is worth that.
  const bool worthwhile = expired_.bytes > 0 && (expired_.bytes >= store_.LiveBytes() / 10 ||
                                                 expired_.jobs >= kMostJobsUnreclaimed);
  return worthwhile ? Reclaim(stop) : absl::OkStatus();
}

// Whoever began to read before now keeps deleted data on the disk. They are evicted only when new
// data has had to wait for them.
void Keeper::AwaitReaders(const std::stop_token& stop) {
  const uint64_t number = store_.readers().next_number();
  for (int held = 0; store_.readers().AnyBefore(number) && Pause(10ms, stop);) {
    if (committer_.holding() && ++held > 200) store_.readers().EvictBefore(number);
  }
}

absl::Status Keeper::MakeRoom(uint64_t cap_bytes, const std::stop_token& stop) {
  if (store_.StoredBytes() >= Percent(kLookAt, cap_bytes)) {
    RETURN_IF_ERROR(committer_.Run([this](Applier&) { return store_.PrepareToCommit(true); }));
    RETURN_IF_ERROR(store_.Flush());
    if (store_.StoredBytes() >= Percent(kDeleteAt, cap_bytes)) {
      AwaitReaders(stop);
      if (!reclaimed_once_ || expired_.bytes > 0) RETURN_IF_ERROR(Reclaim(stop));
    }
    if (const uint64_t live = store_.LiveBytes(); live >= Percent(kDeleteAt, cap_bytes)) {
      for (const Tier tier : kTiers)
        RETURN_IF_ERROR(Expire(tier, kTimeLimit, live - Percent(kDeleteTo, cap_bytes), stop));
      AwaitReaders(stop);
      RETURN_IF_ERROR(Reclaim(stop));
    }
  }
  AllowWrites(cap_bytes);
  return absl::OkStatus();
}

void Keeper::AllowWrites(uint64_t cap_bytes) {
  const uint64_t written = store_.written_bytes();
  const uint64_t stored = store_.StoredBytes();
  next_look_bytes_ =
      written + Percent(kLookAt, cap_bytes) - std::min(stored, Percent(kLookAt, cap_bytes));
  committer_.AllowUpTo(written + cap_bytes - std::min(stored, Percent(99, cap_bytes)));
}

}  // namespace steptrace
