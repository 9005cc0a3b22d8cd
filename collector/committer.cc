#include "collector/committer.h"

#include <spdlog/spdlog.h>

#include "trace/status.h"

namespace steptrace {
namespace {

using Clock = std::chrono::steady_clock;

constexpr auto kTidyPeriod = std::chrono::seconds(1);
// Ranks deliver a step at nearly the same time. Waiting this long folds it once, not once a rank.
constexpr int64_t kQuietNs = 5 * kSecond;

}  // namespace

Committer::Committer(Applier& applier)
    : applier_(applier), thread_([this](const std::stop_token& stop) { Run(stop); }) {}

void Committer::Submit(pb::UploadRequest request, std::chrono::microseconds linger, Done done) {
  const std::lock_guard lock(mutex_);
  requests_.push_back(std::move(request));
  callbacks_.push_back(std::move(done));
  if (requests_.size() > 1) return;
  due_ = Clock::now() + linger;
  submitted_.notify_one();
}

void Committer::Run(const std::stop_token& stop) {
  Clock::time_point next_tidy = Clock::now();
  for (bool last_round = false; !last_round;) {
    std::unique_lock lock(mutex_);
    submitted_.wait_until(lock, stop, next_tidy, [&] { return !requests_.empty(); });
    submitted_.wait_until(lock, stop, due_, [] { return false; });
    last_round = stop.stop_requested();
    const std::vector<pb::UploadRequest> requests = std::exchange(requests_, {});
    const std::vector<Done> callbacks = std::exchange(callbacks_, {});
    lock.unlock();

    if (!requests.empty()) {
      auto responses = applier_.Apply(requests, NowNs());
      Report(responses.status());
      for (size_t at = 0; at < callbacks.size(); ++at) {
        if (responses.ok()) {
          callbacks[at](std::move((*responses)[at]));
        } else {
          callbacks[at](responses.status());
        }
      }
    }
    if (last_round || Clock::now() >= next_tidy) {
      Report(applier_.Tidy(NowNs(), last_round ? 0 : kQuietNs));
      next_tidy = Clock::now() + kTidyPeriod;
    }
  }
}

void Committer::Report(const absl::Status& status) {
  if (std::exchange(reported_, status.code()) == status.code()) return;
  if (status.ok()) return spdlog::info("taking new data again");
  spdlog::error("refusing new data: {}", Message(status));
}

}  // namespace steptrace
