#include <random>

#include "analysis/health.h"
#include "analysis/lateness.h"
#include "analysis/trends.h"
#include "analysis/verdict.h"
#include "tests/support/traces.h"
#include "trace/step_details.h"

namespace steptrace {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// `extra(rank, step)` is the rank's time in input beyond the usual, of a step of about 100.
template <typename Extra>
pb::StragglersResponse Find(uint32_t ranks, int steps, Extra extra) {
  std::vector<Member> members(ranks);
  for (uint32_t rank = 0; rank < ranks; ++rank)
    members[rank] = {rank, fmt::format("node{}", rank / 4)};
  std::vector<StepOfRanks> all(steps);
  for (int step = 0; step < steps; ++step) {
    all[step].number = step;
    double most = 0;
    for (uint32_t rank = 0; rank < ranks; ++rank) {
      all[step].rows.push_back({rank, {0, static_cast<double>(extra(rank, step)), 95}});
      most = std::max(most, all[step].rows.back().parts[kInput]);
    }
    for (StepOfRanks::Row& row : all[step].rows) row.parts[kWait] = 5 + most - row.parts[kInput];
  }
  return FindStragglers(members, all, 1, 0);
}

TEST(Stragglers, RanksThatShareAHostAndACauseAreThatHost) {
  const auto found = Find(8, 10, [](uint32_t rank, int) { return rank >= 4 ? 30 : 0; });
  EXPECT_EQ(found.stragglers_size(), 4);
  EXPECT_THAT(found.summary(), HasSubstr("Host node1 holds the others up by 23%"));
}

TEST(Stragglers, ALateRankThatRotatesByChanceAccusesNobody) {
  std::mt19937 random(1);
  for (const uint32_t ranks : {3, 4, 16, 64}) {
    std::vector<uint32_t> late(300);
    for (uint32_t& rank : late) rank = random() % ranks;
    const auto found =
        Find(ranks, 300, [&](uint32_t rank, int step) { return rank == late[step] ? 50 : 0; });
    EXPECT_EQ(found.verdict(), "none") << ranks;
    EXPECT_TRUE(found.rotates());
  }
}

TEST(Stragglers, TwoLateStepsAreNotEnoughAndThreeAre) {
  for (const int late : {2, 3}) {
    const auto found = Find(4, 100, [late](uint32_t rank, int step) {
      return rank == 1 && step >= 50 && step < 50 + late ? 30 : 0;
    });
    EXPECT_EQ(found.stragglers_size(), late - 2);
  }
}

TEST(Stragglers, LongerWaitsOnEveryRankPointAtTheNetworkOnlyOnGpus) {
  std::vector<StepOfRanks> steps(60);
  for (int step = 0; step < 60; ++step) {
    const Parts parts = {step < 30 ? 5.0 : 50.0, 0, 95};
    steps[step] = {.number = step, .rows = {{0, parts}, {1, parts}}};
  }
  const auto summary_on = [&](int32_t device) {
    const std::vector<Member> members = {{0, "a", device}, {1, "b", device}};
    return FindStragglers(members, steps, 1, 0).summary();
  };
  EXPECT_THAT(summary_on(0), HasSubstr("points at the network"));
  EXPECT_THAT(summary_on(kHost), HasSubstr("either the network or some rank's backward pass"));
}

TEST(Stragglers, APipelinesGroupIsKeptBehindAnyNumberOfOthers) {
  google::protobuf::RepeatedPtrField<pb::Group> groups;
  for (int group = 0; group < 100; ++group) AddToGroup(std::to_string(group), false, 1, groups);
  AddToGroup("pipeline", true, 1, groups);
  ASSERT_EQ(groups.size(), 33);
  EXPECT_EQ(groups[32].name(), "pipeline");
}

TEST(Verdict, AdviceStartsFromTheLargestLoss) {
  for (const auto& [idle, command] : {std::pair{0.35, "stragglers"}, {0.45, "ops"}}) {
    pb::OverviewResponse overview;
    overview.set_ranks(2);
    overview.mutable_step_time();
    overview.mutable_breakdown()->set_exposed_comm(0.4);
    overview.mutable_breakdown()->set_other_idle(idle);
    Judge({}, overview);
    EXPECT_THAT(overview.advice(), HasSubstr(fmt::format("`steptrace {}`", command)));
  }
}

TEST(Trends, WarmUpAndSingleSlowStepsAreNoShift) {
  std::vector<double> periods(60, 100);
  periods[0] = periods[1] = periods[30] = periods[59] = 5000;
  EXPECT_EQ(FindSlowdown(periods), std::nullopt);
  for (size_t at = 41; at < 59; ++at) periods[at] = 109;
  EXPECT_EQ(FindSlowdown(periods), std::nullopt);
  for (size_t at = 41; at < 59; ++at) periods[at] = 111;
  EXPECT_EQ(FindSlowdown(periods), 41);
}

TEST(Trends, ALevelThatJumpedOnceIsNotGrowing) {
  std::vector<double> levels(100, 1000);
  std::fill(levels.begin() + 50, levels.end(), 2000);
  EXPECT_EQ(FindGrowth(levels), std::nullopt);
  for (size_t at = 0; at < levels.size(); ++at) levels[at] = 1000 + 2.0 * static_cast<double>(at);
  EXPECT_EQ(FindGrowth(levels), 2);
}

class Health : public testing::Test {
 protected:
  Health() {
    for (uint32_t rank = 0; rank < agents_.size(); ++rank) {
      agents_[rank].set_arrival_ns(kNowNs);
      pb::RankHeartbeat& beat = *agents_[rank].add_ranks();
      beat.set_job("job");
      beat.set_rank(rank);
      beat.set_world_size(3);
      beat.set_steps(10);
      beat.set_usual_step_ns(kSecond);
      beat.set_idle_ns(40 * kSecond);
      beat.set_phase_role(pb::ROLE_BACKWARD);
    }
  }
  pb::RankHeartbeat& Rank(size_t rank) { return *agents_[rank].mutable_ranks(0); }
  pb::JobHealth Judged() const { return JudgeJobs(agents_, kNowNs).at(0); }

  static constexpr int64_t kNowNs = 10'000 * kSecond;
  std::vector<pb::Heartbeat> agents_{3};
};

TEST_F(Health, WithEveryRankAtOnePointNoneIsAccused) {
  EXPECT_EQ(Judged().state(), "stalled");
  EXPECT_TRUE(Judged().culprits().empty());
}

TEST_F(Health, LongStepsStartUpAndOneRanksSaveAreNoStall) {
  Rank(0).set_usual_step_ns(9 * kSecond);
  EXPECT_EQ(Judged().state(), "healthy");
  Rank(0).set_usual_step_ns(0);
  Rank(0).set_phase_role(pb::ROLE_CHECKPOINT);
  EXPECT_EQ(Judged().state(), "paused");
  Rank(0).set_phase_role(pb::ROLE_HOST_OP);
  Rank(0).set_steps(0);
  EXPECT_EQ(Judged().state(), "starting");
  for (size_t rank = 0; rank < 3; ++rank) Rank(rank).set_idle_ns(1000 * kSecond);
  EXPECT_THAT(Judged().culprits(), ElementsAre(0));
}

TEST_F(Health, TheRankThatHasEnqueuedLeastIsTheOneThatTheOthersWaitFor) {
  for (size_t rank = 0; rank < 3; ++rank)
    Rank(rank).mutable_last_collective()->set_sequence(rank == 1 ? 7 : 8);
  Rank(2).set_phase_role(pb::ROLE_FORWARD);
  EXPECT_THAT(Judged().culprits(), ElementsAre(1));
}

TEST_F(Health, ADeadRankIsToldFromOneThatEnded) {
  Rank(1).set_failed(true);
  Rank(1).set_end_ns(5);
  EXPECT_THAT(Judged().summary(), HasSubstr("Rank 1 on  is dead"));
  agents_[1].clear_ranks();
  EXPECT_THAT(Judged().summary(), HasSubstr("Nothing is heard of rank 1"));
}

TEST_F(Health, LostAgentsAreNoStall) {
  for (pb::Heartbeat& agent : agents_) agent.set_arrival_ns(kNowNs - 100 * kSecond);
  EXPECT_EQ(Judged().state(), "agent_lost");
  for (pb::Heartbeat& agent : agents_) agent.clear_ranks();
  EXPECT_TRUE(JudgeJobs(agents_, kNowNs).empty());
}

TEST_F(Health, ARankThatWorksOnAfterTheOthersEndedIsNoStallUnlessItWaitsForThem) {
  for (const size_t rank : {1, 2}) Rank(rank).set_end_ns(5);
  EXPECT_THAT(Judged().summary(), HasSubstr("Rank 1 on  ended after 10 steps"));
  Rank(0).clear_phase_role();
  EXPECT_EQ(Judged().state(), "finishing");
  Rank(0).set_end_ns(6);
  EXPECT_TRUE(JudgeJobs(agents_, kNowNs).empty());
}

TEST(Trends, ASlowStretchThatIsOverDoesNotHideALaterShift) {
  std::vector<double> periods(200, 20);
  std::fill(periods.begin() + 130, periods.begin() + 150, 32);
  EXPECT_EQ(FindSlowdown(periods), std::nullopt);
  EXPECT_EQ(FindSlowStretch(periods), (std::pair<size_t, size_t>(130, 150)));
  std::fill(periods.begin() + 190, periods.end(), 32);
  EXPECT_EQ(FindSlowdown(periods), 190);
}

}  // namespace
}  // namespace steptrace
