// Subtotals change no answer, whatever the filter and whatever has arrived or expired.
#include "tests/support/property.h"
#include "tests/support/rig.h"
#include "trace/compression.h"
#include "trace/step_checks.h"

namespace steptrace {
namespace {

constexpr int64_t kSteps = 700;

// A batch for each run of two steps. Step n has a kernel of 1 + n % 7 microseconds.
std::vector<pb::Batch> LongCapture() {
  Kineto trace;
  for (int64_t step = 1; step <= kSteps; ++step)
    trace.Step(step, 10 * step, 10).Kernel(10 * step + 1, 1 + step % 7);
  std::vector<pb::Batch> batches;
  for (pb::Batch& batch : BatchesOf(trace.Text(), "job", {.steps_per_run = 2})) {
    google::protobuf::RepeatedPtrField<pb::StepRun> runs;
    runs.Swap(batch.mutable_step_runs());
    batches.push_back(batch);
    for (pb::StepRun& run : runs) {
      batches.emplace_back().set_job("job");
      batches.back().set_capture_id(batch.capture_id());
      batches.back().add_step_runs()->Swap(&run);
    }
  }
  return batches;
}

TEST(Subtotals, GiveWhatTheStoredStepsDo) {
  const std::vector<pb::Batch> batches = LongCapture();
  ASSERT_TRUE(rc::check([&] {
    Rig rig;
    const auto missing = static_cast<size_t>(Pick(1, 2 * std::ssize(batches)));
    const auto expired = static_cast<size_t>(Pick(1, std::ssize(batches) / 2));
    std::array<std::vector<pb::Batch>, 2> parts;
    for (size_t at = 0; at < batches.size(); ++at) {
      if (at != missing) parts[at >= expired].push_back(batches[at]);
    }
    for (const std::vector<pb::Batch>& part : parts) rig.Apply(part);
    if (OneIn(3)) {
      for (const Tier tier : kTiers)
        Must(rig.applier().Expire(tier, rig.now_ns, UINT64_MAX, rig.now_ns));
    }
    const std::vector<pb::StepRow> all = rig.Steps();
    const auto some_row = [&] { return all[Pick(0, std::ssize(all) - 1)].step(); };
    pb::StepsRequest steps;
    pb::Filter& filter = *steps.mutable_filter();
    if (OneIn(3)) filter.set_first_step(some_row().number());
    if (OneIn(3)) filter.set_last_step(some_row().number());
    if (OneIn(3)) filter.set_since_ns(some_row().start_ns());
    if (OneIn(3)) filter.set_until_ns(some_row().start_ns());
    std::pair<uint64_t, uint64_t> expected;
    for (const pb::StepRow& row : rig.Steps(steps)) {
      ++expected.first;
      expected.second += 1000 * (1 + row.step().number() % 7);
    }
    pb::KernelsRequest request;
    request.set_job("job");
    *request.mutable_filter() = filter;
    std::pair<uint64_t, uint64_t> found;
    const pb::KernelsResponse response = Must(AnswerKernels(rig.store().Read(), request));
    for (const pb::KernelRow& row : response.kernels()) found = {row.calls(), row.total_ns()};
    RC_ASSERT(found == expected);
  }));
}

TEST(Subtotals, AreReadInPlaceOfRunsAndVerified) {
  std::vector<pb::Batch> batches = LongCapture();
  pb::StepRun& sums = *batches.at(64).mutable_step_runs(0)->mutable_subtotal()->mutable_sums();
  pb::StepDetails details = Must(OpenDetails(sums));
  ASSERT_EQ(details.steps(0).totals().calls(0), 128);
  details.mutable_steps(0)->mutable_totals()->set_calls(0, 129);
  sums.set_details(Compress(details.SerializeAsString()));
  sums.set_checksum(Hash(sums.details()));
  Rig rig;
  rig.Apply(batches);
  pb::KernelsRequest request;
  request.set_job("job");
  EXPECT_EQ(Must(AnswerKernels(rig.store().Read(), request)).kernels(0).calls(), kSteps + 1);
  EXPECT_THAT(rig.Problems(),
              testing::ElementsAre(testing::HasSubstr("subtotal does not match the runs from 0")));
}

}  // namespace
}  // namespace steptrace
