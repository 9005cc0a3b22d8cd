#include "agent/identity.h"

#include <map>

#include "tests/support/traces.h"

namespace steptrace {
namespace {

Identity Launcher(std::map<std::string, std::string> variables) {
  return LauncherIdentity([&](const char* name) { return variables[name]; });
}

// As "job rank host step", with a dash for what is unknown.
std::string Identified(const std::string& root, const std::string& file,
                       const IdentitySources& sources = {}, std::string_view trailer = "") {
  CaptureDraft draft = Must(ReadText(Kineto().Step(1, 0, 10).Text(trailer)));
  Identify(sources, root, file, draft);
  const pb::Capture& capture = draft.capture;
  return fmt::format(
      "{} {} {} {}", draft.job,
      capture.rank_source() == pb::RANK_SOURCE_NONE ? "-" : std::to_string(capture.rank()),
      capture.host().empty() ? "-" : capture.host(),
      draft.step_number ? std::to_string(*draft.step_number) : "-");
}

TEST(Identity, ComesFromThePathWhenNothingElseGivesIt) {
  EXPECT_EQ(Identified("/t/llama/", "/t/llama/trace.json"), "llama - - -");
  EXPECT_EQ(Identified("/t", "/t/vision/train/rank-3.json"), "vision/train 3 - -");
  EXPECT_EQ(Identified("/t", "/t/llama/iteration_20/rank5/trace.json"), "llama 5 - -");
  EXPECT_EQ(Identified("/t/llama/rank_2", "/t/llama/rank_2/t.json"), "llama 2 - -");
  EXPECT_EQ(Identified("/t/a", "/t/a/worker1_step_12.169.pt.trace.json"), "a 1 - 12");
  EXPECT_EQ(Identified("/t/a", "/t/a/worker7_41.169.pt.trace.json.gz"), "a - worker7 -");
  EXPECT_EQ(Identified("/t/lora_rank8", "/t/lora_rank8/timeline-500.json"), "lora_rank8 - - 500");
  EXPECT_EQ(Identified("/t/a", "/t/a/frank2_5_steps.json"), "a - - -");
}

TEST(Identity, FlagsBeatTheTraceWhichBeatsTheLauncherWhichBeatsThePath) {
  const std::string trailer =
      R"(, "distributedInfo": {"rank": 2}, "host_name": "h", "PT_PROFILER_JOB_NAME": "traced")";
  IdentitySources sources = {.launcher = {"launched", 3}, .default_host = "here"};
  EXPECT_EQ(Identified("/a", "/a/rank4.json", sources), "launched 3 here -");
  EXPECT_EQ(Identified("/a", "/a/rank4.json", sources, trailer), "traced 2 h -");
  sources.flags = {"flagged", 1, "there"};
  EXPECT_EQ(Identified("/a", "/a/rank4.json", sources, trailer), "flagged 1 there -");
}

TEST(Identity, LaunchersAreAskedInOrder) {
  EXPECT_EQ(Launcher({{"RANK", "9"}, {"SLURM_PROCID", "1"}}).rank, 9);
  EXPECT_EQ(Launcher({{"OMPI_COMM_WORLD_RANK", "4"}, {"SLURM_PROCID", "1"}}).rank, 4);
  EXPECT_EQ(Launcher({{"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "1"}}).rank, std::nullopt);
  EXPECT_EQ(
      Launcher({{"TF_CONFIG",
                 R"({"cluster": {"chief": ["a"]}, "task": {"type": "worker", "index": "0"}})"}})
          .rank,
      1);
  EXPECT_EQ(Launcher({{"TF_CONFIG", R"({"task": {"type": "ps", "index": 0}})"}}).rank,
            std::nullopt);
  EXPECT_EQ(Launcher({{"SLURM_JOB_ID", "77"}, {"TORCHELASTIC_RUN_ID", "run"}}).job, "slurm-77");
  EXPECT_EQ(Launcher({{"TORCHELASTIC_RUN_ID", "none"}}).job, "");
}

}  // namespace
}  // namespace steptrace
