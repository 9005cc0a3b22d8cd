// The fuzz targets without libFuzzer: their seeds, changed at random, and what has been found
// before.
#include "tests/fuzz/targets.h"
#include "tests/support/property.h"
#include "trace/file.h"

namespace steptrace {
namespace {

RC_GTEST_PROP(Fuzz, NoTargetMindsChangedSeeds, ()) {
  static const auto seeds = [] {
    std::vector<std::vector<std::string>> all;
    for (const FuzzTarget& target : FuzzTargets()) all.push_back(target.seeds());
    return all;
  }();
  for (size_t target = 0; target < seeds.size(); ++target) {
    std::string input = seeds[target][Pick(0, std::ssize(seeds[target]) - 1)];
    for (int64_t changes = Pick(0, 4); changes > 0 && !input.empty(); --changes) {
      const int64_t at = Pick(0, std::ssize(input) - 1);
      input.replace(at, Pick(0, 2), Pick(0, 2), static_cast<char>(Pick(0, 255)));
    }
    FuzzTargets()[target].run(input);
  }
}

// Each file's name starts with that of its target.
TEST(Fuzz, PastFindingsAreGone) {
  int count = 0;
  for (const auto& entry :
       std::filesystem::directory_iterator(STEPTRACE_SOURCE_DIR "/tests/fuzz/findings")) {
    for (const FuzzTarget& target : FuzzTargets()) {
      if (!entry.path().filename().string().starts_with(target.name)) continue;
      target.run(ReadWholeFile(entry.path()).value());
      ++count;
    }
  }
  EXPECT_GT(count, 0);
}

}  // namespace
}  // namespace steptrace
