#include "trace/parallel.h"

#include <gtest/gtest.h>

#include <numeric>

namespace steptrace {
namespace {

// Finishes the numbers below 1000, unless `prepare` fails.
absl::Status Count(std::vector<size_t>& finished, absl::FunctionRef<absl::Status(size_t)> prepare) {
  return InOrder<size_t>(
      1000, 4, [&](size_t item, size_t& held) { return prepare(held = item); },
      [&](size_t& held) {
        finished.push_back(held);
        return absl::OkStatus();
      });
}

TEST(InOrder, FinishesAllBeforeTheFirstFailureAndNothingAfter) {
  std::vector<size_t> finished, expected(500);
  std::ranges::iota(expected, 0);
  const absl::Status status = Count(finished, [](size_t item) {
    return item < 500 ? absl::OkStatus() : absl::DataLossError(std::to_string(item));
  });
  EXPECT_EQ(status, absl::DataLossError("500"));
  EXPECT_EQ(finished, expected);
}

TEST(InOrder, RunningOutOfMemoryOnAnyThreadReachesTheCaller) {
  for (size_t last = 0; last < 20; ++last) {
    std::vector<size_t> finished;
    const auto prepare = [last](size_t item) {
      if (item == last) throw std::bad_alloc();
      return absl::OkStatus();
    };
    EXPECT_THROW(Count(finished, prepare).IgnoreError(), std::bad_alloc);
    EXPECT_LE(finished.size(), last);
  }
}

}  // namespace
}  // namespace steptrace
