// `verify` finds each kind of damage that RocksDB's own checksums cannot.
#include "tests/support/rig.h"
#include "trace/compression.h"
#include "trace/step_checks.h"

namespace steptrace {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

class VerifyTest : public testing::Test {
 protected:
  template <typename Damage>
  std::vector<std::string> ProblemsAfter(Damage damage) {
    Rig rig;
    rig.Apply({batch_});
    rig.Tidy();
    EXPECT_EQ(Must(AnswerVerify(rig.store().Read(), {})).recomputed_steps(), 2);
    EXPECT_THAT(rig.Problems(), testing::IsEmpty());
    Changes changes;
    const pb::CaptureState capture = Must(rig.store().Read().Captures("job")).at(0);
    damage(capture, changes);
    Must(rig.store().Commit(changes));
    return rig.Problems();
  }

  pb::Batch batch_ =
      BatchesOf(Kineto().Step(1, 0, 10).Kernel(1, 2).Step(2, 10, 30).Kernel(11, 4).Text()).at(0);
  pb::Block block_ = batch_.blocks(1);
  pb::StepRun run_ = batch_.step_runs(0);
};

TEST_F(VerifyTest, FindsABlockThatIsChangedOrMissing) {
  block_.mutable_data()->back() ^= 1;
  EXPECT_THAT(
      ProblemsAfter([&](auto& capture, Changes& to) { to.PutBlock("job", capture, block_); }),
      Contains(HasSubstr("block 1: a block does not match its checksum")));
  EXPECT_THAT(
      ProblemsAfter([&](auto& capture, Changes& to) { to.DeleteBlock("job", capture, block_); }),
      Contains(HasSubstr("should have 4 events, and has 2")));
}

TEST_F(VerifyTest, FindsFiguresThatTheEventsDoNotGive) {
  pb::WorkFigures& work =
      *batch_.mutable_step_runs(0)->mutable_steps(1)->mutable_devices(0)->mutable_work();
  work.set_compute_ns(work.compute_ns() + 1);
  Rig rig;
  rig.Apply({batch_});
  EXPECT_THAT(rig.Problems(), ElementsAre(HasSubstr("figures of step 2 do not match its events")));
}

TEST_F(VerifyTest, FindsTotalsThatTheEventsDoNotGive) {
  pb::StepDetails details = Must(OpenDetails(run_));
  details.mutable_steps(0)->mutable_totals()->set_calls(0, 2);
  run_.set_details(Compress(details.SerializeAsString()));
  run_.set_checksum(Hash(run_.details()));
  EXPECT_THAT(
      ProblemsAfter([&](auto& capture, Changes& to) { to.PutStepRun("job", capture, run_); }),
      ElementsAre(HasSubstr("totals of \"gemm\" do not match")));
}

TEST_F(VerifyTest, FindsIndexesThatDoNotMatchTheSteps) {
  EXPECT_THAT(ProblemsAfter([&](auto&, Changes& to) { to.ReplaceRows("job", 2, {}); }),
              ElementsAre(HasSubstr("roll-up of steps 0 to 63"), HasSubstr("index of steps")));
  EXPECT_THAT(
      ProblemsAfter([&](auto& capture, Changes& to) { to.DeleteStepRun("job", capture, run_); }),
      Contains(HasSubstr("should have 2 steps, and has 0")));
}

}  // namespace
}  // namespace steptrace
