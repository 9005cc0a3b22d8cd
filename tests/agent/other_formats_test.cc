// XLA's profiles, plain Chrome traces and timelines-chart data.
#include "tests/support/one_line.h"
#include "tests/support/property.h"
#include "tests/support/traces.h"
#include "trace/flaws.h"
#include "trace/step_checks.h"
#include "trace/varint.h"

namespace steptrace {
namespace {

using testing::Contains;
using testing::HasSubstr;

std::string Number(uint64_t field, uint64_t value) {
  ByteWriter out;
  out.Varint(field << 3);
  out.Varint(value);
  return std::string(out.bytes());
}

std::string Bytes(uint64_t field, std::string_view bytes) {
  ByteWriter out;
  out.Varint(field << 3 | 2);
  out.Sized(bytes);
  return std::string(out.bytes());
}

// Builds an XPlane. Times are microseconds.
class Plane {
 public:
  explicit Plane(std::string_view name) : head_(Bytes(2, name)) {}

  std::string Stat(const std::string& key, uint64_t value) {
    return Number(1, Id(5, key)) + Number(3, value);
  }
  std::string Stat(const std::string& key, const std::string& text) {
    return Number(1, Id(5, key)) + Number(7, Id(5, text));
  }
  std::string Event(const std::string& name, uint64_t start, uint64_t duration,
                    const std::vector<std::string>& stats = {}) {
    std::string event =
        Number(1, Id(4, name)) + Number(2, start * 1'000'000) + Number(3, duration * 1'000'000);
    for (const std::string& stat : stats) event += Bytes(4, stat);
    return Bytes(4, event);
  }
  void Line(uint64_t id, std::string_view name, const std::string& events) {
    head_ += Bytes(3, Number(1, id) + Bytes(2, name) + events);
  }
  std::string Text() const { return Bytes(1, head_ + tables_); }

 private:
  uint64_t Id(uint64_t table, const std::string& name) {
    const auto [entry, is_new] = ids_.try_emplace({table, name}, ids_.size() + 1);
    if (is_new) tables_ += Bytes(table, Number(1, entry->second) + Bytes(2, Bytes(2, name)));
    return entry->second;
  }

  std::string head_;
  std::string tables_;
  std::map<std::pair<uint64_t, std::string>, uint64_t> ids_;
};

std::string GpuProfile() {
  Plane host("/host:CPU");
  const auto memory = [&](const char* name, uint64_t time, uint64_t allocated, uint64_t address) {
    return host.Event(name, time, 0,
                      {host.Stat("allocator_name", std::string("\0PU_1_bfc", 9)),
                       host.Stat("bytes_reserved", 100), host.Stat("bytes_allocated", allocated),
                       host.Stat("peak_bytes_in_use", 99'999), host.Stat("allocation_bytes", 500),
                       host.Stat("addr", address), host.Stat("tf_op", "dense")});
  };
  host.Line(1, "main",
            host.Event("train", 10, 20, {host.Stat("step_num", 7)}) +
                host.Event("IteratorGetNext", 10, 3) +
                host.Event("cuLaunchKernel", 15, 1, {host.Stat("correlation_id", 4)}) +
                memory("MemoryAllocation", 16, 1500, 1) + memory("MemoryAllocation", 17, 2000, 2) +
                memory("MemoryDeallocation", 18, 1500, 1));
  Plane gpu("/device:GPU:1");
  gpu.Line(13, "Stream #13(Compute)",
           gpu.Event("_Z3addv", 20, 30,
                     {gpu.Stat("correlation_id", 4),
                      gpu.Stat("kernel_details", "regs:30 grid:4,1,1 block:64,1,1 occ_pct:50")}));
  gpu.Line(0xDEADBEEF, "Steps", gpu.Event("7", 20, 900));
  gpu.Line(0xDEADBEF1, "XLA Ops", gpu.Event("add", 12, 38));
  return host.Text() + gpu.Text() + Bytes(4, "node1");
}

TEST(Xplane, StepsWorkAndMemoryFollowTheDefinitions) {
  for (const std::string& form : {GpuProfile(), Gzip(GpuProfile())}) {
    const Encoded encoded(form);
    EXPECT_EQ(encoded.capture.host(), "node1");
    ASSERT_EQ(encoded.steps.size(), 1);
    EXPECT_EQ(
        OneLine(encoded.steps[0]),
        "number: 7 source: STEP_SOURCE_MARKER start_ns: 10000 duration_ns: 40000 host_ns: 20000 "
        "input_wait_ns: 3000 devices { gpu: 1 "
        R"(work { compute_ns: 30000 streams { stream: "13" busy_ns: 30000 } } peak_allocated_bytes: 2100 })");
    EXPECT_EQ(OneLine(encoded.batches[0].findings(0).findings(0).peak()),
              R"(bytes: 2100 holders { name: "dense" bytes: 1000 count: 2 } other_bytes: 1100)");
    EXPECT_EQ(OneLine(Must(OpenDetails(encoded.batches[0].step_runs(0))).launches(0)),
              R"(grid: "4,1,1" block: "64,1,1" registers: 30 occupancy: 0.5 duration_ns: 30000)");
  }
}

TEST(Xplane, OnATpuOpsAreWorkAndItsStepsLineStandsInForTheHosts) {
  Plane tpu("/device:TPU:2");
  tpu.Line(1, "Steps", tpu.Event("41", 0, 50) + tpu.Event("42", 50, 50));
  tpu.Line(2, "XLA Modules", tpu.Event("jit_f", 0, 100));
  tpu.Line(3, "XLA Ops", tpu.Event("fusion.1", 55, 10) + tpu.Event("all-reduce.3", 70, 5));
  const Encoded encoded(tpu.Text());
  ASSERT_EQ(encoded.steps.size(), 2);
  EXPECT_EQ(encoded.steps[1].number(), 42);
  const pb::DeviceFigures& device = encoded.steps[1].devices(0);
  EXPECT_EQ(DeviceName(device.gpu()), "tpu:2");
  EXPECT_EQ(device.work().compute_ns(), 10'000);
  EXPECT_EQ(device.work().exposed_comm_ns(), 5000);
}

TEST(Xplane, AFileCutInsideAPlaneIsUnfinished) {
  const std::string whole = GpuProfile();
  for (const size_t size : {size_t{40}, whole.size() / 2, whole.size() - 12}) {
    EXPECT_EQ(ReadText(whole.substr(0, size)).status().code(), Code::kUnavailable) << size;
  }
}

RC_GTEST_PROP(Xplane, WhateverIsDoneToAFileWhatComesOutCanBeStored, ()) {
  std::string bytes = GpuProfile();
  for (int64_t left = Pick(1, 3); left > 0; --left)
    bytes[Pick(0, std::ssize(bytes) - 1)] = static_cast<char>(Pick(0, 255));
  absl::StatusOr<CaptureDraft> draft = ReadText(bytes);
  if (!draft.ok()) return;
  const Encoded encoded(*std::move(draft));
  RC_ASSERT(encoded.Events().size() == encoded.capture.size().events());
  for (const pb::StepRun& run : encoded.batches[0].step_runs()) Must(CheckStepRun(run));
}

TEST(PlainChrome, AnUnclosedListOfBeginsAndEndsIsWhole) {
  const Encoded encoded(
      R"([{"ph": "B", "name": "ALLREDUCE", "pid": 1, "ts": 10}, {"ph": "b", "name": "io", "id": 7, "pid": 1, "ts": 15},
      {"ph": "E", "pid": 1, "ts": 30}, {"ph": "C", "name": "n", "pid": 1, "ts": 99, "args": {"n": 1}},
      {"ph": "e", "name": "io", "id": 7, "pid": 2, "ts": 45}, {"ph": "B", "name": "never ends", "pid": 1, "ts": 50},)");
  EXPECT_EQ(encoded.capture.size().events(), 6);
  EXPECT_EQ(encoded.Events().size(), 6);
  EXPECT_EQ(encoded.steps[0].duration_ns(), 35'000);
  EXPECT_FALSE(IsPartial(encoded.steps[0]));
}

TEST(PlainChrome, OnnxRuntimesRunsAreSteps) {
  const Encoded encoded(
      R"([{"cat": "Session", "ph": "X", "name": "session_initialization", "pid": 1, "tid": 1, "ts": 0, "dur": 9},
      {"cat": "Session", "ph": "X", "name": "model_run", "pid": 1, "tid": 1, "ts": 10, "dur": 5},
      {"cat": "Session", "ph": "X", "name": "model_run", "pid": 1, "tid": 1, "ts": 20, "dur": 7}])");
  ASSERT_EQ(encoded.steps.size(), 2);
  EXPECT_EQ(encoded.steps[1].duration_ns(), 7000);
}

TEST(Kineto, OtherAcceleratorsAreDevices) {
  const Encoded encoded(
      Kineto()
          .Step(1, 0, 10)
          .Host("xpu_runtime", "urEnqueueKernelLaunch", 1, 1, R"("correlation": 3)")
          .Kernel(20, 5, 3)
          .Text());
  EXPECT_EQ(encoded.steps[0].duration_ns(), 25'000);
}

TEST(TimelinesChart, IsOneRunAloneOrInAPage) {
  const std::string data =
      R"([{"group":"gorgonia.org/gorgonia/x/vm.computeFwd","data":[{"label":"\u003c x","data":[)"
      R"({"timeRange":["2020-08-10T16:38:17.77308+02:00","2020-08-10T14:38:18Z"],"val":"11"}]}]}])";
  for (const std::string& form :
       {data, "saved page\n<script> | |\nconst data = " + data + "; | |\n"}) {
    const Encoded encoded(form);
    EXPECT_EQ(encoded.steps[0].source(), pb::STEP_SOURCE_RUN);
    EXPECT_EQ(encoded.steps[0].start_ns(), 1597070297773080000);
    EXPECT_EQ(encoded.steps[0].duration_ns(), 226'920'000);
    EXPECT_THAT(encoded.Events(), Contains(HasSubstr("name=< x ")));
  }
}

}  // namespace
}  // namespace steptrace
