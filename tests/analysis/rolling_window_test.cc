#include "analysis/rolling_window.h"

#include <gmock/gmock.h>

#include "trace/flaws.h"

namespace steptrace {
namespace {

using testing::ElementsAre;

constexpr int64_t kNowS = 1'800'000'000;

class RollingWindowTest : public testing::Test {
 protected:
  RollingWindowTest() {
    capture_.set_clock(pb::CLOCK_EPOCH);
    capture_.set_numbered(true);
  }

  // A step that ended `ago_s` before now, and kept its GPU busy for one second.
  static pb::Step Step(int64_t number, int64_t ago_s, int64_t duration_s) {
    pb::Step step;
    step.set_number(number);
    step.set_source(pb::STEP_SOURCE_MARKER);
    step.set_duration_ns(duration_s * kSecond);
    step.set_start_ns((kNowS - ago_s - duration_s) * kSecond);
    pb::DeviceFigures& gpu = *step.add_devices();
    gpu.set_gpu(0);
    gpu.set_peak_allocated_bytes(duration_s);
    gpu.mutable_work()->set_compute_ns(kSecond);
    return step;
  }
  void Add(const pb::Step& step) { window_.Add(step, capture_, kNowS * kSecond); }
  RollingFigures::Spread Durations() const { return window_.Figures().duration.value(); }

  pb::Capture capture_;
  RollingWindow window_{60 * kSecond};
};

TEST_F(RollingWindowTest, CoversTheLastMinuteOfAnOldTraceAndDividesTotalByTotal) {
  Add(Step(3, 9000, 9));
  Add(Step(1, 9060, 50));
  Add(Step(2, 9059, 1));
  EXPECT_THAT(Durations().quantiles_ns, ElementsAre(kSecond, 9 * kSecond, 9 * kSecond));
  EXPECT_EQ(Durations().count, 3);
  RollingFigures figures = window_.Figures();
  EXPECT_DOUBLE_EQ(figures.devices[0].shares.value().busy, 0.2);
  EXPECT_EQ(figures.devices[0].peak_allocated_bytes, 9);
  EXPECT_EQ(figures.last_step, 3);
}

TEST_F(RollingWindowTest, OneWildTimestampDoesNotPinIt) {
  for (const int64_t wild_ago_s : {-1'000'000, 100}) {
    window_ = RollingWindow(60 * kSecond);
    Add(Step(1, 9010, 2));
    Add(Step(2, wild_ago_s, 7));
    Add(Step(wild_ago_s < 0 ? 1 : 3, 9000, 3));
    EXPECT_EQ(Durations().quantiles_ns[2], 3 * kSecond);
  }
}

TEST_F(RollingWindowTest, UsesPartialStepsOnlyWhenThereAreNoOthers) {
  pb::Step partial = Step(2, 0, 7);
  AddFlaw(pb::FLAW_FILE_CUT, 1, *partial.mutable_flaws());
  Add(partial);
  EXPECT_TRUE(window_.Figures().partial);
  EXPECT_EQ(Durations().quantiles_ns[2], 7 * kSecond);
  Add(Step(1, 10, 2));
  EXPECT_FALSE(window_.Figures().partial);
  EXPECT_EQ(Durations().quantiles_ns[2], 2 * kSecond);
}

TEST_F(RollingWindowTest, AWholeCaptureGivesUtilizationButNoStepTime) {
  pb::Step whole = Step(1, 0, 4);
  whole.set_source(pb::STEP_SOURCE_CAPTURE);
  Add(whole);
  EXPECT_FALSE(window_.Figures().duration.has_value());
  EXPECT_DOUBLE_EQ(window_.Figures().devices[0].shares.value().compute, 0.25);
}

TEST_F(RollingWindowTest, FoldsTheQuietestStreamsIntoOther) {
  pb::Step step = Step(1, 0, 1);
  for (int stream = 1; stream <= 34; ++stream) {
    pb::StreamFigures& figures = *step.mutable_devices(0)->mutable_work()->add_streams();
    figures.set_stream(std::to_string(stream));
    figures.set_busy_ns(stream * kSecond / 1000);
  }
  Add(step);
  auto streams = window_.Figures().devices[0].shares.value().streams;
  EXPECT_EQ(streams.size(), 33);
  EXPECT_DOUBLE_EQ(streams["other"], 0.003);
}

TEST_F(RollingWindowTest, ALateTraceOfAnEarlierAttemptDoesNotMoveItBack) {
  Add(Step(2, 10, 1));
  capture_.set_process("the one before the restart");
  Add(Step(500, 3600, 9));
  EXPECT_EQ(window_.Figures().last_step, 2);
}

}  // namespace
}  // namespace steptrace
