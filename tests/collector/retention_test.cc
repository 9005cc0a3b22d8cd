// What expires, in which order, and what queries then say.
#include <map>

#include "collector/keeper.h"
#include "tests/support/property.h"
#include "tests/support/rig.h"

namespace steptrace {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

void Expire(Rig& rig, Tier tier, int64_t before_ns) {
  while (Must(rig.applier().Expire(tier, before_ns, 1, rig.now_ns))) continue;
}

// One step in a capture of its own, with one kernel.
std::vector<pb::Batch> OneStep(int64_t number, int64_t rank, const std::string& job) {
  Kineto trace;
  trace.Step(number, 1000 * number, 100).Kernel(1000 * number + 1, 10 + rank);
  return BatchesOf(trace.Text(RankTrailer(rank)), job);
}

std::vector<int64_t> StepsWithEvents(const Rig& rig, const std::string& job = "job") {
  pb::StepsRequest request;
  request.set_job(job);
  request.set_timelines(1000);
  std::vector<int64_t> numbers;
  for (const pb::StepRow& row : rig.Steps(request)) {
    EXPECT_NE(row.timelines().empty(), !row.events_expired());
    if (!row.events_expired()) numbers.push_back(row.step().number());
  }
  return numbers;
}

RC_GTEST_PROP(Retention, AgreesWithAListOfArrivals, ()) {
  struct Arrived {
    int64_t ns, step;
    bool has_events = true;
  };
  Rig rig;
  std::map<std::string, std::vector<Arrived>> model;
  for (int64_t step = 0, left = Pick(1, 25); left > 0; --left) {
    const std::string job = OneIn(2) ? "a" : "ab";
    const int64_t before_ns = rig.now_ns - Pick(-1, 6);
    if (!OneIn(3)) {
      rig.Apply(OneStep(step += Pick(1, 40), Pick(0, 1), job));
      model[job].push_back({rig.now_ns, step});
    } else if (OneIn(4)) {
      RC_ASSERT(rig.applier().Delete(job).ok() == (model.erase(job) > 0));
    } else {
      const bool steps_too = OneIn(2);
      for (const Tier tier : kTiers) {
        if (tier != Tier::kSteps || steps_too) Expire(rig, tier, before_ns);
      }
      for (auto& [name, arrivals] : model) {
        for (Arrived& arrived : arrivals) arrived.has_events &= arrived.ns >= before_ns;
        std::erase_if(arrivals,
                      [&](const Arrived& one) { return steps_too && one.ns < before_ns; });
      }
      std::erase_if(model, [](const auto& entry) { return entry.second.empty(); });
    }
    if (OneIn(3)) rig.Tidy();
    if (OneIn(12)) rig.Reopen();
  }
  RC_ASSERT(rig.Problems().empty());
  const pb::JobsResponse jobs = Must(AnswerJobs(rig.store().Read(), {}));
  RC_ASSERT(jobs.jobs_size() == std::ssize(model));
  for (const pb::JobRow& job : jobs.jobs()) {
    std::vector<int64_t> with_events;
    for (const Arrived& arrived : model[job.job()]) {
      if (arrived.has_events) with_events.push_back(arrived.step);
    }
    RC_ASSERT(job.sums().steps() == model[job.job()].size());
    RC_ASSERT(job.events() == 2 * with_events.size());
    RC_ASSERT(StepsWithEvents(rig, job.job()) == with_events);
  }

  for (const Tier tier : kTiers) Expire(rig, tier, kTimeLimit);
  Must(rig.store().Read().ForEachEntry([](std::string_view key, std::string_view) {
    return Error(Code::kUnknown, "{} is left", key[0]);
  }));
}

// Twenty steps, 10 ms apart, each in blocks of its own.
Kineto TwentySteps(int64_t slow_step) {
  Kineto trace;
  for (int64_t step = 0, at = 0; step < 20; ++step) {
    const int64_t length = step == slow_step ? 30'000 : 10'000;
    trace.Step(step, at, length).Kernel(at + 100, 9000);
    at += length;
  }
  return trace;
}

TEST(Retention, OneLargeWriteGoesNoFurtherThanTheRoomThatIsWanted) {
  Rig rig;
  rig.Apply(BatchesOf(TwentySteps(12).Text(), "job", {.events_per_block = 1, .steps_per_run = 1}));
  const auto expire_a_little = [&](Tier tier) {
    rig.Reopen();
    EXPECT_THAT(rig.Problems(), IsEmpty());
    return Must(rig.applier().Expire(tier, kTimeLimit, 1, rig.now_ns));
  };
  uint64_t events = 40;
  for (const Tier tier : {Tier::kEvents, Tier::kSparedEvents}) {
    while (const std::optional<Expired> expired = expire_a_little(tier)) {
      ASSERT_EQ(expired->events, 1);
      ASSERT_EQ(rig.FirstJob().events(), --events);
    }
  }
  ASSERT_EQ(events, 0);
  for (int64_t oldest = 0; oldest < 20; ++oldest) {
    const std::vector<pb::StepRow> rows = rig.Steps();
    ASSERT_EQ(rows.size(), 20 - oldest);
    EXPECT_EQ(rows[0].step().number(), oldest);
    EXPECT_THAT(StepsWithEvents(rig), IsEmpty());
    expire_a_little(Tier::kSteps);
  }
  EXPECT_THAT(Must(rig.store().Read().Jobs()), IsEmpty());
}

TEST(Retention, ANotableTimeIsFoundBehindAShorterOneWithinIt) {
  Rig rig;
  rig.Apply(BatchesOf(TwentySteps(12).Text(), "job", {.events_per_block = 1}));
  const int64_t slow_ns = (kOriginUs + 120'000) * kMicrosecond;
  Changes changes;
  changes.PutNotable("job", {slow_ns + 25 * kMillisecond, slow_ns + 26 * kMillisecond});
  Must(rig.store().Commit(changes));
  const Snapshot store = rig.store().Read();
  const Interval times = {slow_ns, slow_ns + 100};
  EXPECT_EQ(Must(store.NotableTimes(Must(store.Job("job")), times)).LengthIn(times), 100);
}

TEST(Retention, TheEventsAroundASlowStepGoLast) {
  Rig rig;
  rig.Apply(BatchesOf(TwentySteps(12).Text(), "job", {.events_per_block = 1}));
  Expire(rig, Tier::kEvents, kTimeLimit);
  EXPECT_THAT(StepsWithEvents(rig), ElementsAre(11, 12, 13));
  EXPECT_THAT(rig.Problems(), IsEmpty());
  Expire(rig, Tier::kSparedEvents, kTimeLimit);
  EXPECT_THAT(StepsWithEvents(rig), IsEmpty());
  EXPECT_EQ(rig.Steps().size(), 20);

  pb::ExportRequest request;
  request.set_job("job");
  EXPECT_THAT(Message(AnswerExport(rig.store().Read(), request,
                                   [](const pb::ExportResponse&) { return absl::OkStatus(); })),
              HasSubstr("have expired"));
}

TEST(Retention, TheEventsAroundAnIncidentGoLastOnEveryRank) {
  Rig rig;
  std::vector<pb::Batch> failing = BatchesOf(TwentySteps(-1).Text(RankTrailer(0)));
  pb::Findings& findings = *failing.back().add_findings();
  findings.add_findings()->mutable_incident()->set_kind("out_of_memory");
  findings.mutable_findings(0)->set_time_ns((kOriginUs + 105'000) * 1000);
  rig.Apply(BatchesOf(TwentySteps(-1).Text(RankTrailer(1)), "job", {.events_per_block = 1}));
  rig.Apply(failing);
  Expire(rig, Tier::kEvents, rig.now_ns);
  std::vector<int64_t> numbers = StepsWithEvents(rig);
  std::erase_if(numbers, [all = numbers](int64_t n) { return std::ranges::count(all, n) < 2; });
  numbers.erase(std::unique(numbers.begin(), numbers.end()), numbers.end());
  EXPECT_THAT(numbers, ElementsAre(7, 8, 9, 10, 11, 12, 13));
}

TEST(Retention, ARankWhoseStepsHaveAllExpiredIsAbsentAndNotIdle) {
  Rig rig;
  rig.Apply(OneStep(1, 0, "job"));
  rig.Apply(OneStep(1, 1, "job"));
  for (const Tier tier : kTiers) Expire(rig, tier, rig.now_ns);
  const Snapshot store = rig.store().Read();
  const JobView view = Must(JobView::Open(store, "job", {}));
  ASSERT_EQ(view.Captures().size(), 1);
  EXPECT_EQ(view.Captures()[0]->rank, 1);
}

TEST(Retention, AJobThatIsDeletedAndImportedAgainAgesAfresh) {
  Rig rig;
  rig.Apply(OneStep(1, 0, "job"));
  Must(rig.applier().Delete("job"));
  EXPECT_THAT(rig.Ranks(), IsEmpty());
  rig.Apply(OneStep(1, 0, "job"));
  for (const Tier tier : kTiers) Expire(rig, tier, rig.now_ns);
  EXPECT_THAT(StepsWithEvents(rig), ElementsAre(1));
}

TEST(Retention, ABacklogIsCommittedInSmallSharesOfTheCap) {
  const TempFolder folder;
  const auto store = Must(Store::Open(folder.path(), {.min_free_bytes = 0, .max_bytes = 1 << 20}));
  Applier applier(*store, nullptr);
  {
    Committer committer(applier, *store);
    committer.AllowUpTo(0);
    for (int64_t step = 0; step < 10; ++step) {
      pb::UploadRequest request;
      *request.add_batches() = OneStep(step, 0, "job").at(0);
      committer.Submit(std::move(request), 1 << 15, 0us,
                       [](const auto& response) { EXPECT_TRUE(response.ok()); });
    }
  }
  EXPECT_EQ(Must(store->Read().Job("job")).arrivals(), 5);
}

TEST(Retention, AClockThatJumpsAheadAgesDataOnlyALittleFaster) {
  AgeingClock clock;
  const std::chrono::steady_clock::time_point start;
  EXPECT_EQ(clock.Read(1000 * kSecond, start), 1000 * kSecond);
  EXPECT_EQ(clock.Read(90'000 * kSecond, start + 10s), 1011 * kSecond);
  EXPECT_EQ(clock.Read(1020 * kSecond, start + 20s), 1020 * kSecond);
}

}  // namespace
}  // namespace steptrace
