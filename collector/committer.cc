#include "collector/committer.h"

#include <spdlog/spdlog.h>

#include "trace/status.h"
#include "trace/text.h"

namespace steptrace {
namespace {

using Clock = std::chrono::steady_clock;

constexpr auto kTidyPeriod = std::chrono::seconds(1);
// Ranks deliver a step at nearly the same time. Waiting this long folds it once, not once a rank.
constexpr int64_t kQuietNs = 5 * kSecond;

}  // namespace

Committer::Committer(Applier& applier, Store& store)
    : applier_(applier),
      store_(store),
      thread_([this](const std::stop_token& stop) { Work(stop); }) {}

void Committer::Submit(pb::UploadRequest request, size_t bytes, std::chrono::microseconds linger,
                       Done done) {
  const std::lock_guard lock(mutex_);
  uploads_.push_back({std::move(request), bytes, std::move(done)});
  if (uploads_.size() > 1) return;
  due_ = Clock::now() + linger;
  submitted_.notify_one();
}

absl::StatusOr<pb::DeleteResponse> Committer::Delete(const std::string& job,
                                                     const std::stop_token& stop) {
  const uint64_t before = store_.StoredBytes();
  RETURN_IF_ERROR(Run([&](Applier& applier) { return applier.Delete(job); }));
  pb::DeleteResponse response;
  response.set_warning(ValidUtf8(Message(store_.ReclaimAfterReaders({job, 0.01}, stop))));
  response.set_freed_bytes(before - std::min(before, store_.StoredBytes()));
  return response;
}

absl::Status Committer::Run(std::function<absl::Status(Applier&)> task) {
  std::unique_lock lock(mutex_);
  std::future<absl::Status> result = tasks_.emplace_back(std::move(task)).get_future();
  submitted_.notify_one();
  lock.unlock();
  return result.get();
}

void Committer::AllowUpTo(uint64_t written_bytes) {
  const std::lock_guard lock(mutex_);
  allowed_bytes_ = written_bytes;
  submitted_.notify_one();
}

// A commit is in memory several times over, and on the disk twice while the log is flushed.
uint64_t Committer::commit_bytes() const {
  return std::min(uint64_t{16} << 20, store_.max_bytes().value_or(UINT64_MAX) / 16);
}

void Committer::CommitSome(std::unique_lock<std::mutex>& lock) {
  std::vector<pb::UploadRequest> requests;
  std::vector<Done> callbacks;
  const uint64_t room = holding() ? 0 : allowed_bytes_ - store_.written_bytes();
  for (uint64_t bytes = 0; !uploads_.empty() && bytes < std::min(room, commit_bytes());
       uploads_.pop_front()) {
    bytes += uploads_.front().bytes;
    requests.push_back(std::move(uploads_.front().request));
    callbacks.push_back(std::move(uploads_.front().done));
  }
  lock.unlock();
  if (requests.empty()) return;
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

void Committer::Work(const std::stop_token& stop) {
  Clock::time_point next_tidy = Clock::now();
  for (bool last_round = false; !last_round;) {
    std::unique_lock lock(mutex_);
    submitted_.wait_until(lock, stop, next_tidy,
                          [&] { return !tasks_.empty() || (!uploads_.empty() && !holding()); });
    submitted_.wait_until(lock, stop, due_, [] { return false; });
    if (stop.stop_requested()) allowed_bytes_ = UINT64_MAX;
    last_round = stop.stop_requested() && uploads_.empty();
    auto tasks = std::exchange(tasks_, {});
    CommitSome(lock);
    for (auto& task : tasks) task(applier_);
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
