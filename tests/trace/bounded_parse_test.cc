#include "trace/bounded_parse.h"

#include <gtest/gtest.h>

#include "trace/vocabulary.h"

namespace steptrace {
namespace {

TEST(BoundedParse, EmptyMessagesCount) {
  pb::StepDetails details;
  for (int step = 0; step < 100; ++step) details.add_steps();
  const std::string bytes = details.SerializeAsString();
  EXPECT_TRUE(ParseBounded(bytes, 100, details));
  EXPECT_FALSE(ParseBounded(bytes, 99, details));
}

TEST(BoundedParse, PackedNumbersCountByTheirBytes) {
  pb::StepDetails details;
  details.add_steps()->mutable_totals()->mutable_calls()->Resize(3200, 1);
  const std::string bytes = details.SerializeAsString();
  EXPECT_TRUE(ParseBounded(bytes, 103, details));
  EXPECT_FALSE(ParseBounded(bytes, 102, details));
}

}  // namespace
}  // namespace steptrace
