// From a live process's events to batches.
#include <map>

#include "agent/live/event_stream.h"
#include "agent/live/live_capture.h"
#include "tests/support/one_line.h"
#include "tests/support/property.h"
#include "tests/support/traces.h"
#include "trace/block_codec.h"
#include "trace/flaws.h"
#include "trace/step_checks.h"

namespace steptrace {
namespace {

using ring::Event;
using ring::Kind;
using ring::Type;
using testing::ElementsAre;
using testing::HasSubstr;

const int64_t kOriginNs = NowNs() / kSecond * kSecond - 3600 * kSecond;
constexpr int64_t kSecondUs = 1'000'000;

int64_t Ns(int64_t us) { return kOriginNs + us * kMicrosecond; }

Event Make(Type type, Kind kind, int64_t start_us, int64_t duration_us, int64_t a = ring::kNone) {
  return {.type = type,
          .gpu = 0,
          .name = ring::MakeName(kind, 4),
          .track = 7,
          .start_ns = Ns(start_us),
          .end_ns = Ns(start_us + duration_us),
          .a = a};
}

Event StepEvent(int64_t number, int64_t start_us, int64_t duration_us) {
  Event step = Make(Type::kStep, Kind::kOther, start_us, duration_us, number);
  step.b = number;
  return step;
}

// Stands for the ring, the agent's loop and the collector.
class Live {
 public:
  Live() { Restart(); }

  void Add(const Event& event) {
    capture_->Add(event, ring_.size(), PlausibleLiveTimes());
    ring_.push_back(event);
  }

  void Flush() {
    if (!capture_->Flush(moment, ring_.size(), true)) return;
    for (const pb::Batch& batch : capture_->progress().batches()) Store(batch);
    capture_->progress().clear_batches();
    saved_ = capture_->progress();
  }

  void Restart() {
    capture_ = std::make_unique<LiveCapture>(
        1, saved_, [](ring::Name) { return "name"; }, Must(KernelKinds::Make({})));
    capture_->Describe({.job = "job", .start_ns = kOriginNs});
    for (uint64_t at = saved_.sent().tail(); at < ring_.size(); ++at)
      capture_->Add(ring_[at], at, PlausibleLiveTimes());
  }

  std::vector<pb::Step> Steps() const {
    std::vector<pb::Step> steps;
    for (const auto& [index, run] : runs_) steps.append_range(run.steps());
    return steps;
  }

  Moment moment = {.now_ns = kOriginNs};
  uint64_t stored_events = 0;

 private:
  void Store(const pb::Batch& batch) {
    for (const pb::Chunk& chunk : batch.chunks()) chunks_[chunk.hash()] = chunk.data();
    Dictionary dictionary([this](uint64_t hash) { return chunks_.at(hash); });
    for (const pb::Block& block : batch.blocks()) {
      ASSERT_EQ(block.index(), blocks_++);
      stored_events += Must(DecodeBlock(block, dictionary)).events.size();
    }
    for (const pb::StepRun& run : batch.step_runs()) {
      Must(CheckStepRun(run));
      Must(OpenDetails(run));
      ASSERT_EQ(runs_.contains(run.index()), run.revision() > 0);
      runs_[run.index()] = run;
    }
  }

  std::vector<Event> ring_;
  pb::Progress saved_;
  std::unique_ptr<LiveCapture> capture_;
  std::map<uint64_t, std::string> chunks_;
  std::map<uint32_t, pb::StepRun> runs_;
  uint32_t blocks_ = 0;
};

RC_GTEST_PROP(Live, FiguresAreThoseOfAFileHoweverEventsAreDividedAndAgentsDie, ()) {
  Kineto file;
  // By when they reach the ring.
  std::multimap<int64_t, Event> events;
  int64_t host = 0;
  int64_t correlation = 0;
  std::array<int64_t, 2> streams = {};
  const int64_t steps = Pick(1, 12);
  const auto act = [&](bool surely) {
    if (surely || OneIn(3)) {
      const int64_t length = Pick(1, 30);
      file.Host("user_annotation", "enumerate(DataLoader)#__next__", host, length);
      events.emplace(host + length, Make(Type::kSpan, Kind::kInput, host, length));
      host += length;
    }
    if (surely || OneIn(3)) {
      Event level = Make(Type::kMemory, Kind::kOther, host, 0, Pick(1, 1000));
      level.b = 2 * level.a;
      file.Memory(host, level.a);
      events.emplace(host++, level);
    }
    for (int64_t launches = Pick(surely, 3); launches > 0; --launches, host += 2) {
      const int64_t stream = Pick(0, 1);
      Event work = Make(Type::kWork, Kind::kKernel, std::max(streams[stream], host + 1),
                        Pick(1, 80), ++correlation);
      work.track = stream;
      const int64_t start = (work.start_ns - kOriginNs) / kMicrosecond;
      streams[stream] = (work.end_ns - kOriginNs) / kMicrosecond;
      file.Launch(correlation, host)
          .Gpu("kernel", "name", static_cast<int>(stream), start, streams[stream] - start,
               correlation);
      events.emplace(host + Pick(1, 200), Make(Type::kCall, Kind::kLaunch, host, 1, correlation));
      events.emplace(streams[stream] + Pick(0, 200), work);
    }
  };
  for (int64_t step = 1; step <= steps; ++step) {
    if (step > 1 && OneIn(2)) act(false);
    const int64_t start = host;
    act(step == 1);
    host += 100;
    file.Step(step, start, host - start);
    events.emplace(host, StepEvent(step, start, host - start));
  }

  Live live;
  live.moment.device_start_ns = kOriginNs - 1;
  for (auto next = events.begin(); next != events.end();) {
    live.Add(next->second);
    const int64_t now = next++->first;
    live.moment.now_ns = Ns(now);
    int64_t synced_ns = Ns(now);
    // The record of work is set aside when it is launched, and holds up those after it.
    for (auto later = next; later != events.end(); ++later) {
      synced_ns = std::min(synced_ns, later->second.start_ns);
    }
    live.Add({.type = Type::kSynced, .start_ns = synced_ns, .end_ns = synced_ns});
    if (OneIn(3)) live.Flush();
    if (OneIn(8)) live.Restart();
  }
  live.Add(Make(Type::kSynced, Kind::kOther, kSecondUs, 0));
  live.moment.ended = true;
  live.Flush();

  RC_ASSERT(live.stored_events == events.size());
  std::vector<pb::Step> expected = Encoded(file.Text()).steps;
  std::vector<pb::Step> found = live.Steps();
  RC_ASSERT(found.size() == expected.size());
  for (size_t at = 0; at < found.size(); ++at) {
    expected[at].set_start_ns(expected[at].start_ns() - kOriginUs * kMicrosecond + kOriginNs);
    for (pb::Step* step : {&found[at], &expected[at]}) {
      for (pb::DeviceFigures& device : *step->mutable_devices()) device.clear_peak_reserved_bytes();
    }
    RC_ASSERT(OneLine(found[at]) == OneLine(expected[at]));
  }
}

RC_GTEST_PROP(Live, NonsenseGivesOnlyBatchesThatACollectorTakes, ()) {
  const auto odd = [] { return OneIn(2) ? Pick(-2, 20) : *rc::gen::arbitrary<int64_t>(); };
  const auto time = [] {
    return OneIn(20) ? Pick(-150, 0) * 86400 * kSecondUs : Pick(0, 30) * (OneIn(2) ? 1 : kSecondUs);
  };
  Live live;
  for (int64_t count = Pick(0, 100); count > 0; --count) {
    Event event = Make(static_cast<Type>(Pick(0, 9)), static_cast<Kind>(Pick(0, 17)), time(),
                       OneIn(2) ? 0 : time(), odd());
    event.b = odd();
    event.c = odd();
    event.flags = Pick(0, 3);
    live.Add(event);
    live.moment = {Ns(time()),
                   OneIn(2),
                   OneIn(2),
                   false,
                   static_cast<uint64_t>(Pick(0, 9)),
                   OneIn(2) ? 0 : odd(),
                   OneIn(2) ? 0 : odd()};
    if (OneIn(5)) live.Flush();
  }
  live.moment.ended = true;
  live.Flush();
  RC_ASSERT(!testing::Test::HasFailure());
}

TEST(Live, AStepWithAHungKernelIsSentAsPartialAndThenRevised) {
  Live live;
  live.moment.device_start_ns = kOriginNs - 1;
  live.Add(Make(Type::kCall, Kind::kLaunch, 10, 1, 1));
  live.Add(StepEvent(1, 0, 100));
  live.Add(Make(Type::kSynced, Kind::kOther, 5, 0));
  live.moment.now_ns = Ns(2 * kSecondUs);
  live.Flush();
  EXPECT_TRUE(live.Steps().empty());

  live.moment.now_ns = Ns(6 * kSecondUs);
  live.Flush();
  ASSERT_EQ(live.Steps().size(), 1);
  EXPECT_EQ(CountOf(pb::FLAW_DEVICE_WORK_MISSING, live.Steps()[0].flaws()), 1);

  live.Restart();
  live.Add(Make(Type::kWork, Kind::kKernel, 20, 7 * kSecondUs, 1));
  live.Add(Make(Type::kSynced, Kind::kOther, 8 * kSecondUs, 0));
  live.Flush();
  ASSERT_EQ(live.Steps().size(), 1);
  EXPECT_FALSE(IsPartial(live.Steps()[0]));
  EXPECT_EQ(live.Steps()[0].duration_ns(), 7 * kSecond + 20 * kMicrosecond);
  EXPECT_EQ(live.stored_events, 3);
}

TEST(Live, WithNoStepsTimeIsCutIntoWindowsAndIdleOnesAreLeftOut) {
  Live live;
  for (const int64_t second : {0, 9, 10, 45, 52})
    live.Add(Make(Type::kSpan, Kind::kForward, second * kSecondUs, 100));
  live.moment.now_ns = Ns(53 * kSecondUs);
  live.Flush();
  std::vector<int64_t> starts;
  for (const pb::Step& step : live.Steps()) {
    EXPECT_TRUE(IsWindow(step));
    EXPECT_EQ(step.duration_ns(), 10 * kSecond);
    starts.push_back((step.start_ns() - kOriginNs) / kSecond);
  }
  EXPECT_THAT(starts, ElementsAre(0, 10, 40));
  EXPECT_EQ(live.Steps()[0].phases().forward_ns(), 200 * kMicrosecond);
}

TEST(Live, AWindowInWhichRecordsWereLostSaysSo) {
  Live live;
  live.Add(Make(Type::kSpan, Kind::kForward, 0, 100));
  Event loss = Make(Type::kLost, Kind::kOther, 200, 100);
  loss.b = 5;
  live.Add(loss);
  live.moment.now_ns = Ns(53 * kSecondUs);
  live.Flush();
  ASSERT_EQ(live.Steps().size(), 1);
  EXPECT_EQ(CountOf(pb::FLAW_EVENT_DROPPED, live.Steps()[0].flaws()), 5);
}

TEST(Live, ALongFirstStepIsWaitedFor) {
  Live live;
  live.Add(Make(Type::kSpan, Kind::kForward, 0, 100));
  live.moment = {.now_ns = Ns(300 * kSecondUs), .step_open = true};
  live.Flush();
  live.Add(StepEvent(1, 0, 300 * kSecondUs));
  live.Flush();
  ASSERT_EQ(live.Steps().size(), 1);
  EXPECT_FALSE(IsPartial(live.Steps()[0]));
}

TEST(Live, AFirstStepKeepsItsLongWaitForInput) {
  Live live;
  const auto look = [&](int64_t second, int64_t waiting_since) {
    live.moment = {.now_ns = Ns(second * kSecondUs),
                   .input_start_ns = waiting_since != 0 ? Ns(waiting_since * kSecondUs) : 0};
    live.Flush();
  };
  live.Add(Make(Type::kSpan, Kind::kOther, 0, 100));
  look(20, 5);
  live.Add(Make(Type::kSpan, Kind::kInput, 5 * kSecondUs, 25 * kSecondUs));
  look(50, 30);
  live.Add(Make(Type::kSpan, Kind::kInput, 30 * kSecondUs, 30 * kSecondUs));
  look(60, 0);
  live.Add(StepEvent(1, 5 * kSecondUs, 56 * kSecondUs));
  look(62, 0);
  ASSERT_EQ(live.Steps().size(), 1);
  EXPECT_FALSE(IsPartial(live.Steps()[0]));
  EXPECT_EQ(live.Steps()[0].input_wait_ns(), 55 * kSecond);
}

TEST(Live, AProcessThatOnlyLoadsStillGetsWindows) {
  Live live;
  for (int64_t second = 0; second < 40; ++second)
    live.Add(Make(Type::kSpan, Kind::kInput, second * kSecondUs, kSecondUs));
  live.moment = {.now_ns = Ns(41 * kSecondUs), .input_start_ns = Ns(40 * kSecondUs)};
  live.Flush();
  EXPECT_EQ(live.Steps().size(), 2);
}

TEST(Live, APlainEventThatCannotBeTrueIsRefusedByItsPlace) {
  const LiveOptions options = {.kinds = Must(KernelKinds::Make({}))};
  EventStream stream(options);
  pb::RecordRequest request;
  EXPECT_THAT(Message(stream.Add(request)), HasSubstr("cannot name a job"));
  request.set_job("job");
  for (const int64_t start_us : {0, 50}) {
    pb::Event& step = *request.add_events();
    step.set_kind(pb::Event::KIND_STEP);
    step.set_start_ns(Ns(start_us));
    step.set_end_ns(Ns(start_us + 100));
  }
  EXPECT_EQ(Message(stream.Add(request)),
            "event 2 of the request: it starts before the last step ends");
  request.mutable_events(0)->set_start_ns(NowNs() / kMillisecond);
  EXPECT_THAT(Message(stream.Add(request)),
              HasSubstr("event 1 of the request: its start is not in Unix nanoseconds"));
  EXPECT_EQ(stream.steps(), 0);
}

}  // namespace
}  // namespace steptrace
