// The definitions of docs/figures.md, from a trace's text to its step summaries.
#include <map>

#include "tests/support/one_line.h"
#include "tests/support/property.h"
#include "tests/support/traces.h"
#include "trace/flaws.h"
#include "trace/step_checks.h"

namespace steptrace {
namespace {

using testing::ElementsAre;

std::vector<int64_t> DurationsUs(const Encoded& encoded) {
  std::vector<int64_t> durations;
  durations.reserve(encoded.steps.size());
  for (const pb::Step& step : encoded.steps) durations.push_back(step.duration_ns() / 1000);
  return durations;
}

struct ModelWork {
  std::string name;
  int stream;
  int64_t start, end;
  std::optional<int64_t> launch;
};

// Looks at one microsecond after another.
void ExpectWork(const std::vector<ModelWork>& work, int64_t start, int64_t end,
                const pb::WorkFigures& got) {
  std::map<std::string, int64_t> ns;
  std::map<std::string, int64_t> streams;
  for (int64_t at = start; at < end; ++at) {
    std::set<std::string> running;
    std::set<int> busy_streams;
    for (const ModelWork& item : work) {
      if (at < item.start || at >= item.end) continue;
      running.insert(item.name);
      busy_streams.insert(item.stream);
    }
    // The names sort as their kinds take precedence.
    if (!running.empty()) ns[*running.begin()] += 1000;
    for (const int stream : busy_streams) streams[std::to_string(stream)] += 1000;
  }
  RC_ASSERT(got.compute_ns() == ns["gemm"]);
  RC_ASSERT(got.exposed_comm_ns() == ns["nccl"]);
  RC_ASSERT(got.exposed_copy_ns() == ns["xcopy"]);
  std::map<std::string, int64_t> got_streams;
  for (const pb::StreamFigures& stream : got.streams())
    got_streams[stream.stream()] = stream.busy_ns();
  RC_ASSERT(got_streams == streams);
}

RC_GTEST_PROP(Figures, AgreeWithAModelThatCountsMicroseconds, ()) {
  Kineto trace;
  std::vector<Interval> markers;
  for (int64_t at = 0, left = Pick(1, 5); left > 0; --left) {
    at += Pick(0, 5);
    markers.push_back({at, at + Pick(1, 30)});
    trace.Step(std::ssize(markers), at, markers.back().Length());
    at = markers.back().end;
  }
  std::vector<ModelWork> work;
  for (int64_t id = Pick(1, 25); id > 0; --id) {
    const int64_t start = Pick(0, 160);
    ModelWork item = {*rc::gen::element<std::string>("gemm", "nccl", "xcopy"),
                      static_cast<int>(Pick(7, 9)), start, start + Pick(0, 25)};
    if (!OneIn(5)) trace.Launch(id, item.launch.emplace(Pick(0, start)));
    trace.Gpu(item.name == "xcopy" ? "gpu_memcpy" : "kernel", item.name, item.stream, start,
              item.end - start, id);
    work.push_back(item);
  }

  const Encoded encoded(trace.Text());
  RC_ASSERT(encoded.steps.size() == markers.size());
  int64_t previous_end = 0;
  for (size_t at = 0; at < markers.size(); ++at) {
    const int64_t start = std::max(markers[at].start, previous_end);
    int64_t end = std::max(start, markers[at].end);
    for (const ModelWork& item : work) {
      if (item.launch && markers[at].Holds(*item.launch)) end = std::max(end, item.end);
    }
    const pb::Step& step = encoded.steps[at];
    RC_ASSERT(step.start_ns() == (kOriginUs + start) * 1000);
    RC_ASSERT(step.duration_ns() == (end - start) * 1000);
    RC_ASSERT(step.host_ns() == markers[at].Length() * 1000);
    RC_ASSERT(step.gap_ns() == (at == 0 ? 0 : (start - previous_end) * 1000));
    ExpectWork(work, start, end, step.devices(0).work());
    previous_end = end;
  }
}

TEST(Figures, AnnotationsWaitsAndHostOpsOnAGpuRowAreNotWork) {
  const Encoded encoded(Kineto()
                            .Step(1, 0, 100)
                            .Kernel(10, 20)
                            .Gpu("gpu_user_annotation", "ProfilerStep#1", 7, 10, 80)
                            .Gpu("cuda_sync", "Stream Sync", 7, 30, 60)
                            .Gpu("cpu_op", "aten::add", 7, 40, 10)
                            .Text());
  ASSERT_EQ(encoded.steps.size(), 1);
  EXPECT_EQ(BusyNs(encoded.steps[0].devices(0).work()), 20'000);
}

TEST(Figures, WorkGoesToTheLatestLaunchOfAnIdThatIsUsedInEveryStep) {
  Kineto trace;
  for (int64_t step = 0; step < 100; ++step)
    trace.Step(step, 100 * step, 100).Launch(1, 100 * step + 10).Kernel(100 * step + 30, 40, 1);
  const Encoded encoded(trace.Text());
  ASSERT_EQ(encoded.steps.size(), 100);
  for (const pb::Step& step : encoded.steps) {
    ASSERT_EQ(step.duration_ns(), 100'000) << step.number();
    ASSERT_EQ(BusyNs(step.devices(0).work()), 40'000) << step.number();
  }
}

TEST(Figures, WithoutMarkersStepsRunFromOneOptimizerEndToTheNext) {
  const Encoded encoded(Kineto()
                            .Host("Trace", "PyTorch Profiler (0)", 0, 500)
                            .Host("cpu_op", "aten::mm", 5, 10)
                            .Host("user_annotation", "Optimizer.step#Zero.step", 40, 20)
                            .Host("user_annotation", "Optimizer.step#Adam.step", 45, 10)
                            .Host("user_annotation", "Optimizer.step#Zero.step", 140, 20)
                            .Text());
  EXPECT_THAT(DurationsUs(encoded), ElementsAre(55, 100));
  EXPECT_EQ(encoded.steps[0].source(), pb::STEP_SOURCE_OPTIMIZER);
  EXPECT_FALSE(encoded.capture.numbered());
}

TEST(Figures, WithNoStepsTheCaptureIsOneRowWithoutTheProfilersOwnSpan) {
  const Encoded encoded(Kineto()
                            .Host("Trace", "PyTorch Profiler (0)", 0, 500)
                            .Launch(1, 20)
                            .Kernel(30, 40, 1)
                            .Text());
  EXPECT_THAT(DurationsUs(encoded), ElementsAre(50));
  EXPECT_EQ(encoded.steps[0].source(), pb::STEP_SOURCE_CAPTURE);
}

TEST(Figures, PeakMemoryCountsTheLastSampleBeforeTheMarkerAndKeepsDevicesApart) {
  const Encoded encoded(Kineto()
                            .Step(1, 10, 10)
                            .Step(2, 20, 10)
                            .Step(3, 30, 10)
                            .Memory(1, 9000)
                            .Memory(2, 700)
                            .Memory(15, 300)
                            .Memory(20, 500)
                            .Memory(21, 100)
                            .Memory(35, 64, -1)
                            .Text());
  std::vector<int64_t> peaks;
  peaks.reserve(encoded.steps.size());
  for (const pb::Step& step : encoded.steps)
    peaks.push_back(step.devices().rbegin()->peak_allocated_bytes());
  EXPECT_THAT(peaks, ElementsAre(700, 500, 100));
  EXPECT_EQ(encoded.steps[0].devices(0).peak_reserved_bytes(), 1400);
  EXPECT_FALSE(encoded.steps[0].devices(0).has_work());
  const pb::DeviceFigures& host = encoded.steps[2].devices(0);
  EXPECT_FALSE(host.has_gpu());
  EXPECT_EQ(host.peak_allocated_bytes(), 64);
  EXPECT_FALSE(host.has_peak_reserved_bytes());
}

TEST(Figures, InputWaitCoversTheGapAndLeavesOutCompute) {
  const Encoded encoded(Kineto()
                            .Step(1, 0, 50)
                            .Step(2, 70, 50)
                            .Kernel(50, 5)
                            .Host("user_annotation", "enumerate(DataLoader)#_Iter.__next__", 50, 30)
                            .Text());
  EXPECT_TRUE(encoded.steps[0].has_input_wait_ns());
  EXPECT_EQ(encoded.steps[0].input_wait_ns(), 0);
  EXPECT_EQ(encoded.steps[1].input_wait_ns(), 25'000);
  EXPECT_FALSE(Encoded(Kineto().Step(1, 0, 50).Text()).steps[0].has_input_wait_ns());
}

TEST(Figures, TheProfilersStubIsPartialButAShortStepThatWorksIsNot) {
  Kineto trace;
  trace.Step(1, 0, 1000).Step(2, 1000, 20);
  EXPECT_EQ(CountOf(pb::FLAW_PROFILER_STUB, Encoded(trace.Text()).steps[1].flaws()), 1);
  EXPECT_FALSE(IsPartial(Encoded(trace.Launch(1, 1005).Kernel(1010, 5, 1).Text()).steps[1]));
}

TEST(Figures, AStepWhoseKernelsWereNotRecordedIsPartial) {
  const Encoded encoded(
      Kineto().Step(1, 0, 50).Launch(1, 5).Kernel(10, 5, 1).Step(2, 50, 50).Launch(2, 55).Text());
  EXPECT_FALSE(IsPartial(encoded.steps[0]));
  EXPECT_EQ(CountOf(pb::FLAW_DEVICE_TRACE_ENDED, encoded.steps[1].flaws()), 1);
}

TEST(Figures, UsersCanNameFurtherCommunicationKernels) {
  const std::string text = Kineto()
                               .Step(1, 0, 50)
                               .Gpu("kernel", "ring_exchange", 7, 0, 10)
                               .Gpu("kernel", "RCCL_x", 7, 20, 5)
                               .Text();
  EXPECT_EQ(Encoded(text).steps[0].devices(0).work().exposed_comm_ns(), 5000);
  const Encoded told(Must(ReadText(text, {.comm_patterns = {"^ring_"}})));
  EXPECT_EQ(told.steps[0].devices(0).work().exposed_comm_ns(), 15'000);
}

TEST(Figures, CollectivesKeepTheirKindGroupSequenceSizeAndHiddenPart) {
  const Encoded encoded(
      Kineto()
          .Step(1, 0, 100)
          .Kernel(10, 15)
          .Gpu(
              "kernel", "ncclDevKernel_Generic", 20, 20, 30, 1,
              R"(, "Collective name": "all_gather", "Process Group Name": "3", "Seq": 17, "In msg nelems": 10, "dtype": "BFloat16")")
          .Host("user_annotation", "nccl:all_to_all", 50, 5)
          .Launch(2, 51)
          .Gpu("kernel", "ncclDevKernel_SendRecv", 20, 60, 10, 2)
          .Text());
  const pb::StepDetails details = Must(OpenDetails(encoded.batches[0].step_runs(0)));
  const auto& collectives = details.steps(0).collectives();
  ASSERT_EQ(collectives.size(), 2);
  EXPECT_EQ(
      OneLine(collectives[0]),
      R"(kind: "allgather" group: "3" sequence: 17 bytes: 20 start_delta_ns: 20000 duration_ns: 30000 hidden_ns: 5000)");
  EXPECT_EQ(collectives[1].kind(), "alltoall");
}

std::string Tf1Op(int pid, std::string_view op, std::string_view node, int64_t start,
                  int64_t duration) {
  return fmt::format(
      R"({{"ph": "X", "cat": "Op", "name": "{}", "pid": {}, "tid": 0, "ts": {}, "dur": {}, "args": {{"name": "{}"}}}})",
      op, pid, kOriginUs + start, duration, node);
}

TEST(Figures, Tf1RunsOpenWithSourceNodesAndOnlyNumberedStreamsAreWork) {
  Kineto trace;
  int pid = 0;
  for (const char* name :
       {"/job:localhost/replica:0/task:0/device:CPU:0",
        "/job:localhost/replica:0/task:0/device:GPU:1", "/device:GPU:1/stream:all",
        "/device:GPU:1/stream:14", "/device:GPU:1/memcpy"}) {
    trace.Event(fmt::format(
        R"({{"ph": "M", "name": "process_name", "pid": {}, "args": {{"name": "{} Compute"}}}})",
        ++pid, name));
  }
  for (const int64_t start : {0, 1000}) {
    trace.Event(Tf1Op(1, "NoOp", "_SOURCE", start, 1))
        .Event(Tf1Op(2, "NoOp", "_SOURCE", start + 2, 1));
    trace.Event(Tf1Op(2, "MatMul", "fc", start + 5, 50));
    for (const int copy : {3, 4}) trace.Event(Tf1Op(copy, "MatMul", "fc", start + 60, 30));
    for (const int copy : {4, 5}) trace.Event(Tf1Op(copy, "MEMCPYDtoH", "edge", start + 95, 5));
    trace.Event(fmt::format(
        R"({{"ph": "C", "cat": "Memory", "name": "GPU_1_bfc", "pid": 0, "tid": 0, "ts": {}, "args": {{"GPU_1_bfc": {}}}}})",
        kOriginUs + start + 7, 4096 + start));
  }
  const Encoded encoded(trace.Text());
  EXPECT_THAT(DurationsUs(encoded), ElementsAre(100, 100));
  EXPECT_EQ(encoded.steps[1].source(), pb::STEP_SOURCE_RUN);
  EXPECT_FALSE(IsPartial(encoded.steps[1]));
  EXPECT_EQ(
      OneLine(encoded.steps[1].devices(0)),
      R"(gpu: 1 work { compute_ns: 30000 exposed_copy_ns: 5000 streams { stream: "14" busy_ns: 35000 } } peak_allocated_bytes: 5096)");
}

TEST(Figures, AStubThatIsAloneInItsFileIsPartial) {
  Kineto trace;
  trace.Host("Trace", "PyTorch Profiler (0)", 0, 90).Step(8, 10, 26);
  EXPECT_TRUE(IsPartial(Encoded(trace.Text()).steps[0]));
  EXPECT_FALSE(IsPartial(Encoded(trace.Host("cpu_op", "aten::add", 12, 5).Text()).steps[0]));
}

TEST(Figures, TheStepAfterADroppedMarkerSaysSo) {
  const Encoded encoded(Kineto().Step(1, 0, 50).Step(2, 50, -5).Step(3, 100, 50).Text());
  ASSERT_EQ(encoded.steps.size(), 2);
  EXPECT_FALSE(IsPartial(encoded.steps[0]));
  EXPECT_TRUE(IsPartial(encoded.steps[1]));
}

}  // namespace
}  // namespace steptrace
