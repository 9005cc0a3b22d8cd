#include "analysis/roster.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

namespace steptrace {
namespace {

using testing::ElementsAre;

struct Sketch {
  const char* process;
  int64_t start;
  // Zero for steps with no numbers of their own.
  int64_t first_step = 0;
  pb::RankSource source = pb::RANK_SOURCE_NONE;
  uint32_t rank = 0;
  uint64_t origin = 0;
};

// Each capture lasts 10 and has 3 steps. Gives "rank/attempt/first step" for each, which must be
// the same in whatever order they arrive.
std::vector<std::string> Worked(const std::vector<Sketch>& sketches) {
  std::vector<pb::CaptureState> captures;
  for (const Sketch& sketch : sketches) {
    pb::CaptureState& state = captures.emplace_back();
    state.set_id(captures.size());
    state.set_steps(3);
    state.set_first_step(std::max<int64_t>(sketch.first_step, 1));
    state.set_last_step(state.first_step() + 2);
    pb::Capture& capture = *state.mutable_capture();
    capture.set_process(sketch.process);
    capture.set_start_ns(sketch.start);
    capture.set_end_ns(sketch.start + 10);
    capture.set_numbered(sketch.first_step != 0);
    capture.set_rank_source(sketch.source);
    capture.set_rank(sketch.rank);
    capture.set_origin(sketch.origin);
  }
  const auto describe = [](const Roster& roster) {
    std::vector<std::string> lines;
    for (uint64_t id = 1; id <= roster.entries().size(); ++id) {
      const Roster::Entry& entry = *roster.Find(id);
      lines.push_back(fmt::format("{}/{}/{}", entry.rank, entry.attempt,
                                  entry.state.first_step() + entry.step_offset));
    }
    return lines;
  };
  EXPECT_EQ(describe(Roster(captures)), describe(Roster({captures.rbegin(), captures.rend()})));
  return describe(Roster(captures));
}

constexpr pb::RankSource kTrace = pb::RANK_SOURCE_TRACE;

TEST(Roster, AnAttemptStartsWhenStepsRepeatOrTheProcessChanges) {
  EXPECT_THAT(Worked({{"a", 0, 500, kTrace},
                      {"a", 20, 510, kTrace},
                      {"a", 40, 512, kTrace},
                      {"b", 60, 900, kTrace},
                      {"c", 59, 900, kTrace, 1}}),
              ElementsAre("0/1/500", "0/1/510", "0/2/512", "0/3/900", "1/3/900"));
}

TEST(Roster, StepsWithoutNumbersTakeThemFromTheirPlaceInTime) {
  EXPECT_THAT(Worked({{"a", 40}, {"a", 0}, {"a", 20}}), ElementsAre("0/1/7", "0/1/1", "0/1/4"));
}

TEST(Roster, ProcessesWithNoRankNeverShareOne) {
  EXPECT_THAT(Worked({{"a", 0, 1}, {"b", 20, 1}, {"a", 20, 4}, {"real", 90, 1, kTrace, 1}}),
              ElementsAre("0/1/1", "2/1/1", "0/1/4", "1/1/1"));
  // Each is process 1 of its own container.
  EXPECT_THAT(Worked({{"1", 0, 1}, {"1", 1, 1}}), ElementsAre("0/1/1", "1/1/1"));
}

TEST(Roster, AGuessedRankGivesWayWhenTwoProcessesMakeTheSameGuess) {
  constexpr pb::RankSource kGuess = pb::RANK_SOURCE_LAUNCHER;
  EXPECT_THAT(Worked({{"a", 0, 1, kGuess, 3}, {"b", 1, 1, kGuess, 3}, {"c", 50, 1, kGuess, 3}}),
              ElementsAre("3/1/1", "0/1/1", "3/2/1"));
}

TEST(Roster, ProcessesWithOneIdAreToldApartByTheirFolders) {
  constexpr pb::RankSource kNone = pb::RANK_SOURCE_NONE;
  EXPECT_THAT(Worked({{"1", 0, 1, kNone, 0, 7},
                      {"1", 1, 1, kNone, 0, 8},
                      {"1", 51, 4, kNone, 0, 7},
                      {"1", 50, 4, kNone, 0, 8}}),
              ElementsAre("0/1/1", "1/1/1", "0/1/4", "1/1/4"));
}

}  // namespace
}  // namespace steptrace
