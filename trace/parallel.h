// Work on several cores.
#pragma once

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <future>
#include <mutex>
#include <thread>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace steptrace {

// Calls `work` for each number below `count` on up to `threads` threads, until a call fails.
// What a call throws, such as std::bad_alloc, is thrown again on the caller's thread.
inline absl::Status InParallel(size_t count, size_t threads,
                               absl::FunctionRef<absl::Status(size_t)> work) {
  std::atomic<size_t> next = 0;
  const auto take_turns = [&] {
    const absl::Cleanup stop_the_others = [&] { next = count; };
    absl::Status status;
    for (size_t item = 0; status.ok() && (item = next++) < count;) status = work(item);
    return status;
  };
  // Given the choice, std::async defers a call for which no thread can be started.
  std::vector<std::future<absl::Status>> others;
  while (others.size() + 1 < std::min(threads, count)) others.push_back(std::async(take_turns));
  absl::Status failure = take_turns();
  for (std::future<absl::Status>& other : others) failure.Update(other.get());
  return failure;
}

// The same with `prepare`. After each call, that thread calls `finish`: one at a time, and in
// order, so the outcome does not depend on the number of threads. Each thread reuses one `Scratch`.
template <typename Scratch>
absl::Status InOrder(size_t count, size_t threads,
                     absl::FunctionRef<absl::Status(size_t, Scratch&)> prepare,
                     absl::FunctionRef<absl::Status(Scratch&)> finish) {
  std::atomic<size_t> next = 0;
  std::mutex mutex;
  std::condition_variable passed;
  size_t turn = 0;
  bool failed = false;
  return InParallel(std::min(std::max<size_t>(threads, 1), count), threads, [&](size_t) {
    absl::Cleanup give_up = [&] {
      const std::lock_guard lock(mutex);
      failed = true;
      passed.notify_all();
    };
    Scratch scratch;
    for (size_t item = next++; item < count; item = next++) {
      absl::Status status = prepare(item, scratch);
      std::unique_lock lock(mutex);
      passed.wait(lock, [&] { return turn == item || failed; });
      if (failed) return absl::OkStatus();
      if (status.ok()) status = finish(scratch);
      if (!status.ok()) return status;
      ++turn;
      passed.notify_all();
    }
    std::move(give_up).Cancel();
    return absl::OkStatus();
  });
}

}  // namespace steptrace
