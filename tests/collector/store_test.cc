// From batches, through the applier and RocksDB, to answers.
#include "storage/store.h"

#include <map>
#include <set>

#include "agent/formats/shapes.h"
#include "tests/support/property.h"
#include "tests/support/rig.h"

namespace steptrace {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

struct ModelStep {
  std::string job;
  int64_t rank, number, start_us, duration_us;

  auto operator<=>(const ModelStep&) const = default;
};

// One record, with what it depends on, so that pieces can arrive in any order.
struct Piece {
  pb::Batch batch;
  std::vector<ModelStep> steps;
  uint64_t events = 0;
};

// Each step has one kernel, of 1 µs.
void AddAnyCapture(const std::string& job, int64_t rank, int64_t origin_us,
                   std::vector<Piece>& pieces) {
  Kineto trace;
  std::map<int64_t, ModelStep> steps;
  for (int64_t number = Pick(0, 200), left = Pick(1, 8); left > 0; --left, number += Pick(1, 40)) {
    const ModelStep step = {job, rank, number, origin_us + 100 * std::ssize(steps) + rank,
                            Pick(10, 99)};
    trace.Step(number, step.start_us, step.duration_us).Kernel(step.start_us + 1, 1);
    steps[number] = step;
  }
  const pb::Batch whole =
      BatchesOf(trace.Text(RankTrailer(rank)), job, {.events_per_block = 3, .steps_per_run = 3})
          .at(0);
  pb::Batch context = whole;
  context.clear_blocks();
  context.clear_step_runs();
  for (const pb::Block& block : whole.blocks()) {
    *pieces.emplace_back(Piece{context, {}, block.events()}).batch.add_blocks() = block;
  }
  for (const pb::StepRun& run : whole.step_runs()) {
    *pieces.emplace_back(Piece{context}).batch.add_step_runs() = run;
    for (const pb::Step& step : run.steps()) pieces.back().steps.push_back(steps[step.number()]);
  }
}

void ExpectAnyQueryAgrees(const Rig& rig, const std::string& job, std::vector<ModelStep> model) {
  pb::StepsRequest request;
  request.set_job(job);
  pb::Filter& filter = *request.mutable_filter();
  if (OneIn(3)) filter.add_ranks(static_cast<uint32_t>(Pick(0, 2)));
  if (OneIn(3)) filter.set_first_step(Pick(0, 300));
  if (OneIn(3)) filter.set_last_step(Pick(0, 400));
  if (OneIn(3)) filter.set_since_ns((kOriginUs + Pick(0, 2000)) * 1000);
  if (OneIn(3)) filter.set_until_ns((kOriginUs + Pick(0, 2000)) * 1000);
  std::erase_if(model, [&](const ModelStep& step) {
    const int64_t start_ns = (kOriginUs + step.start_us) * 1000;
    return step.job != job || (!filter.ranks().empty() && filter.ranks(0) != step.rank) ||
           step.number < filter.first_step() ||
           (filter.has_last_step() && step.number > filter.last_step()) ||
           start_ns + step.duration_us * 1000 <= filter.since_ns() ||
           (filter.has_until_ns() && start_ns >= filter.until_ns());
  });

  pb::KernelsRequest kernels;
  kernels.set_job(job);
  *kernels.mutable_filter() = filter;
  const pb::KernelsResponse totals = Must(AnswerKernels(rig.store().Read(), kernels));
  RC_ASSERT((totals.kernels().empty() ? 0 : totals.kernels(0).calls()) == model.size());

  std::ranges::sort(model, {}, &ModelStep::start_us);
  const int64_t count = Pick(1, 6);
  const int64_t kept = std::min(count, std::ssize(model));
  if (OneIn(3)) {
    request.set_slowest(static_cast<uint32_t>(count));
    std::ranges::sort(model, std::greater(), [](const ModelStep& step) {
      return std::pair(step.duration_us, step.start_us);
    });
    model.resize(kept);
  } else if (OneIn(2)) {
    request.set_latest(static_cast<uint32_t>(count));
    model.erase(model.begin(), model.end() - kept);
  }
  std::vector<ModelStep> got;
  for (const pb::StepRow& row : rig.Steps(request)) {
    got.push_back({job, row.rank(), row.step().number(), row.step().start_ns() / 1000 - kOriginUs,
                   row.step().duration_ns() / 1000});
  }
  RC_ASSERT(got == model);
}

RC_GTEST_PROP(Store, AgreesWithASetWhateverIsRepeatedReorderedOrRestarted, ()) {
  std::vector<Piece> pieces;
  for (const std::string job : {"a", "a/b"}) {
    for (int64_t rank = Pick(0, 2); rank >= 0; --rank) {
      for (int64_t capture = Pick(0, 1); capture >= 0; --capture)
        AddAnyCapture(job, rank, 1000 * capture, pieces);
    }
  }
  Rig rig;
  std::set<int64_t> stored;
  for (int64_t left = Pick(1, 15); left > 0; --left) {
    std::vector<pb::Batch> group;
    std::vector<pb::Receipt::Outcome> expected;
    for (int64_t size = Pick(1, 10); size > 0; --size) {
      const int64_t piece = Pick(0, std::ssize(pieces) - 1);
      group.push_back(pieces[piece].batch);
      expected.push_back(stored.insert(piece).second ? pb::Receipt::OUTCOME_STORED
                                                     : pb::Receipt::OUTCOME_DUPLICATE);
    }
    RC_ASSERT(rig.Apply(group) == expected);
    if (OneIn(3)) rig.Tidy();
    if (OneIn(8)) rig.Reopen();
  }

  RC_ASSERT(rig.Problems().empty());
  std::vector<ModelStep> steps;
  std::map<std::string, uint64_t> events;
  std::map<std::string, double> duration_ns;
  for (const int64_t piece : stored) {
    events[pieces[piece].batch.job()] += pieces[piece].events;
    for (const ModelStep& step : pieces[piece].steps) {
      steps.push_back(step);
      duration_ns[step.job] += static_cast<double>(step.duration_us) * 1000;
    }
  }
  const pb::JobsResponse jobs = Must(AnswerJobs(rig.store().Read(), {}));
  RC_ASSERT(jobs.jobs_size() == std::ssize(events));
  for (const pb::JobRow& job : jobs.jobs()) {
    RC_ASSERT(job.events() == events[job.job()]);
    RC_ASSERT(job.sums().duration_ns() == duration_ns[job.job()]);
    for (int round = 0; round < 8; ++round) ExpectAnyQueryAgrees(rig, job.job(), steps);
  }
}

const std::string& TwoSteps() {
  static const std::string text =
      Kineto().Step(1, 0, 10).Kernel(1, 2).Step(2, 10, 30).Kernel(11, 4).Text(RankTrailer(4));
  return text;
}

TEST(Store, AWholeFileReplacesACutOneInEitherOrder) {
  const auto whole = BatchesOf(TwoSteps());
  const auto cut = BatchesOf(TwoSteps().substr(0, TwoSteps().find("ProfilerStep#2")));
  for (const auto& [first, second] : {std::pair(cut, whole), {whole, cut}}) {
    Rig rig;
    rig.Apply(first);
    rig.Tidy();
    rig.Apply(second);
    for (int round = 0; round < 2; ++round, rig.Tidy()) {
      EXPECT_EQ(rig.Steps().size(), 2);
      EXPECT_EQ(rig.FirstJob().ranks(), 1);
      EXPECT_EQ(rig.FirstJob().sums().duration_ns(), 40'000);
      ASSERT_EQ(rig.Ranks().size(), 1);
      EXPECT_EQ(rig.Ranks()[0].rank, 4);
    }
  }
}

TEST(Store, ALaterRevisionReplacesARunAndAnEarlierOneDoesNot) {
  const pb::Batch original = BatchesOf(TwoSteps()).at(0);
  pb::Batch revised = original;
  revised.mutable_step_runs(0)->set_revision(1);
  revised.mutable_step_runs(0)->mutable_steps(1)->set_duration_ns(50'000);
  for (const bool together : {false, true}) {
    Rig rig;
    if (!together) rig.Apply({original});
    rig.Tidy();
    rig.Apply({original, revised, original});
    EXPECT_THAT(rig.Apply({revised}), ElementsAre(pb::Receipt::OUTCOME_DUPLICATE));
    ASSERT_EQ(rig.Steps().size(), 2);
    EXPECT_EQ(rig.Steps()[1].step().duration_ns(), 50'000);
    EXPECT_EQ(rig.FirstJob().sums().duration_ns(), 60'000);
    EXPECT_EQ(rig.Ranks()[0].figures.duration.value().sum_ns, 60'000);
  }
}

TEST(Store, ARefusedBatchLeavesNothingAndDoesNotHarmItsNeighbours) {
  const pb::Batch good = BatchesOf(TwoSteps()).at(0);
  std::vector<pb::Batch> batches(6, good);
  batches[0].set_job("tab\tin a name");
  batches[1].mutable_blocks(0)->mutable_data()->push_back('x');
  batches[2].mutable_step_runs(0)->mutable_steps(0)->set_duration_ns(-1);
  batches[3].mutable_chunks(0)->set_hash(1);
  batches[4].clear_capture();
  batches[5].clear_chunks();
  batches.push_back(BatchesOf(TwoSteps(), "other").at(0));
  Rig rig;
  constexpr auto kInvalid = pb::Receipt::OUTCOME_INVALID;
  constexpr auto kOutOfContext = pb::Receipt::OUTCOME_OUT_OF_CONTEXT;
  EXPECT_THAT(rig.Apply(batches), ElementsAre(kInvalid, kInvalid, kInvalid, kInvalid, kOutOfContext,
                                              kOutOfContext, pb::Receipt::OUTCOME_STORED));
  EXPECT_EQ(Must(AnswerStatus(rig.store().Read(), {})).jobs(), 1);
  EXPECT_THAT(rig.Apply({good}), ElementsAre(pb::Receipt::OUTCOME_STORED));
}

TEST(Store, MetricsSurviveARestartAndExpireTenMinutesAfterTheLastData) {
  Rig rig;
  rig.Apply(BatchesOf(TwoSteps()));
  rig.now_ns += 599 * kSecond;
  rig.Reopen();
  rig.Tidy();
  ASSERT_EQ(rig.Ranks().size(), 1);
  EXPECT_EQ(rig.Ranks()[0].figures.last_step, 2);
  rig.now_ns += kSecond;
  rig.Tidy();
  EXPECT_TRUE(rig.Ranks().empty());
  EXPECT_EQ(rig.Steps().size(), 2);
}

TEST(Store, MetricsFollowWhenARealRankTakesANumberThatWasGivenOut) {
  Rig rig;
  rig.Apply(BatchesOf(Kineto().Step(7, 0, 10).Text()));
  rig.Apply(BatchesOf(Kineto().Step(9, 0, 10).Text(RankTrailer(0))));
  ASSERT_EQ(rig.Ranks().size(), 2);
  EXPECT_EQ(rig.Ranks()[0].figures.last_step, 9);
  EXPECT_EQ(rig.Ranks()[1].figures.last_step, 7);
}

TEST(Store, ATimelineHasTheWorkThatReachesIntoTheStepFromEarlierBlocks) {
  Kineto trace;
  trace.Step(1, 0, 100).Step(2, 100, 100).Gpu("kernel", "long", 20, 1, 150);
  for (int64_t at = 0; at < 20; ++at) trace.Kernel(10 * at, 5, at);
  Rig rig;
  rig.Apply(BatchesOf(trace.Text(), "job", {.events_per_block = 2}));
  pb::StepsRequest request;
  request.mutable_filter()->set_first_step(2);
  request.set_timelines(1);
  const pb::StepRow row = rig.Steps(request).at(0);
  ASSERT_EQ(row.timelines_size(), 2);
  EXPECT_EQ(row.timelines(0).spans_size(), 10);
  EXPECT_EQ(row.timelines(0).spans(0).correlation(), 10);
  EXPECT_EQ(row.timelines(1).spans(0).offset_ns(), -99'000);
}

TEST(Store, ATimelineTakesASpansCorrelationFromItsBeginning) {
  Kineto trace;
  trace.Step(1, 0, 100);
  for (const int at : {10, 30}) {
    trace.Event(fmt::format(
        R"({{"ph": "B", "name": "op", "pid": 41, "tid": 9, "ts": {}, "args": {{"id": {}}}}})",
        kOriginUs + at, at));
    trace.Event(fmt::format(R"({{"ph": "E", "pid": 41, "tid": 9, "ts": {}}})", kOriginUs + at + 5));
  }
  CaptureDraft draft = Must(ReadText(trace.Text()));
  for (ShapeId id = 0; id < draft.table.shape_count(); ++id)
    GiveMeaning("id", pb::MEANING_CORRELATION, draft.table.shape(id));
  draft.job = "job";
  Rig rig;
  rig.Apply(Encoded(std::move(draft)).batches);
  pb::StepsRequest request;
  request.set_timelines(1);
  const pb::Timeline lane = rig.Steps(request).at(0).timelines(0);
  ASSERT_EQ(lane.spans_size(), 2);
  EXPECT_EQ(lane.spans(0).correlation(), 10);
  EXPECT_EQ(lane.spans(1).correlation(), 30);
  EXPECT_EQ(lane.spans(1).duration_ns(), 5000);
}

TEST(Store, AQueryStopsOnceItIsCancelled) {
  Rig rig;
  rig.Apply(BatchesOf(TwoSteps()));
  const Reader gone = {.cancelled = [] { return true; }};
  EXPECT_TRUE(absl::IsCancelled(AnswerJobs(rig.store().Read(&gone), {}).status()));
}

TEST(Store, AStoreOfALaterFormatIsRefusedUntouched) {
  const TempFolder folder;
  folder.Write("FORMAT", "steptrace store 2\n");
  for (const bool read_only : {false, true}) {
    EXPECT_THAT(Message(Store::Open(folder.path(), {.read_only = read_only}).status()),
                HasSubstr("steptrace store 2"));
  }
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
}

}  // namespace
}  // namespace steptrace
