#include <fmt/format.h>

#include "agent/logs/log_reader.h"
#include "tests/support/one_line.h"
#include "tests/support/property.h"
#include "tests/support/traces.h"

namespace steptrace {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

const LogRules& BuiltIn() {
  static const auto rules = Must(LogRules::Make({}));
  return *rules;
}

// A step as "[rank:]number[xcovers] [milliseconds] readings".
std::string Line(const CaptureDraft& draft, const pb::Step& step) {
  std::string line = draft.capture.rank_source() == pb::RANK_SOURCE_NONE
                         ? ""
                         : fmt::format("{}:", draft.capture.rank());
  line += fmt::format("{}{}", draft.capture.numbered() ? "" : "#", step.number());
  if (step.logged().has_covers()) line += fmt::format("x{}", step.logged().covers());
  if (step.logged().timed())
    line += fmt::format(" {}ms", static_cast<double>(step.duration_ns()) / 1e6);
  for (const pb::Reading& reading : step.logged().readings())
    line += fmt::format(" {}={}", reading.name(), reading.value());
  return line;
}

std::vector<std::string> Read(std::string_view text, bool findings = false,
                              const LogRules& rules = BuiltIn()) {
  LogReader reader(rules, "train.log");
  reader.Feed(text);
  reader.Finish();
  std::vector<std::string> lines;
  for (CaptureDraft& draft : reader.Take()) {
    for (const pb::Step& step : draft.logged_steps) {
      if (!findings) lines.push_back(Line(draft, step));
    }
    for (pb::Finding& finding : draft.findings) {
      finding.clear_line();
      if (findings) lines.push_back(OneLine(finding));
    }
  }
  return lines;
}

TEST(Logs, CaffeGivesARateOrElseOnlyTheTimesOfItsLines) {
  EXPECT_THAT(
      Read("I0704 07:19:33.0 1 solver.cpp:290] Iteration 0 (0 iter/s, 1.8s/100 iter), loss = 1.5\n"
           "I0704 07:19:35.0 1 solver.cpp:290] Iteration 100 (50 iter/s, 2s/100 iters), loss = "
           "nan\n"),
      ElementsAre("0x1 loss=1.5", "100x100 20ms loss=nan"));
  EXPECT_THAT(Read("I0228 23:59:57.5 1 s.cpp:1] Iteration 20, loss = 3\nI0228 23:59:59.5 1 "
                   "s.cpp:1] Iteration 40, loss = 2\n"
                   "I0301 00:00:01.5 1 s.cpp:1] Iteration 60, loss = 1\n"),
              ElementsAre("20x20 loss=3", "40x20 100ms loss=2", "60x20 loss=1"));
}

TEST(Logs, EstimatorTimeIsDividedAmongItsSteps) {
  EXPECT_THAT(Read("INFO:tensorflow:loss = 79.5, step = 1\r\nloss = 4.25, step = 101 (12.5 sec)"),
              ElementsAre("1x1 loss=79.5", "101x100 125ms loss=4.25"));
}

TEST(Logs, AResumedRunDoesNotClaimTheStepsBeforeIt) {
  const auto line = [](int step) {
    return fmt::format(
        " iteration {}/ 9000 | elapsed time per iteration (ms): 1354.9 | lm loss: 1.2E+01 |\n",
        step);
  };
  EXPECT_THAT(Read(line(5010) + line(5020)),
              ElementsAre("5010 1354.9ms loss=12", "5020x10 1354.9ms loss=12"));
}

TEST(Logs, TorchtitanIsReadThroughColoursAndPrefixes) {
  const auto line = [](int rank, int step) {
    return fmt::format(
        "[rank{}]:[titan] 2026-05-20 02:44:0{},250 - root - INFO - \x1B[31mstep: {:2}  "
        "\x1B[32mloss: 7.5  "
        "\x1B[38;2;54;234;195mmemory: 1.50GiB(90.19%)  \x1B[34mtps: 9,928  \x1B[39m\n",
        rank, 2 * step, step);
  };
  EXPECT_THAT(Read(line(0, 1) + line(3, 1) + line(0, 2)),
              ElementsAre("0:1x1 loss=7.5 tokens_per_second=9928",
                          "0:2x1 2000ms loss=7.5 tokens_per_second=9928",
                          "3:1x1 loss=7.5 tokens_per_second=9928"));
}

TEST(Logs, KerasCountsEachEpochOnceAndNotItsEvaluation) {
  EXPECT_THAT(Read("Epoch 1/2\n\r 9/50 ━━ 1s 3ms/step - loss: 9\b\b\r50/50 ━━ 0s 2ms/step - loss: "
                   "8\r50/50 ━━ 1s 4ms/step - loss: 0.5\n"
                   "Epoch 2/2\n50/50 [====] - 0s 857us/step - loss: 0.25 - val_loss: 1\n13/13 "
                   "[====] - 0s 1ms/step - loss: 3\n"),
              ElementsAre("#50x50 4ms loss=0.5", "#100x50 0.857ms loss=0.25 val_loss=1"));
}

TEST(Logs, HuggingFaceTakesItsStepOnlyFromABarJustBeforeIt) {
  EXPECT_THAT(
      Read("\r 1%|▏ | 10/999 [00:20<30:00,  2.00s/it]\r     \r{'loss': 2.5}\n"
           "\r 2%|▏ | 20/999 [00:21<30:00,  4.00it/s]\r     \r{'loss': '1.5', 'epoch': 0.1}\n"),
      ElementsAre("10x10 2000ms loss=2.5", "20x10 250ms loss=1.5 epoch=0.1"));
  EXPECT_THAT(
      Read(" 1%|▏ | 16/999 [00:55<30:00,  3.03s/it]\nother output\n{'loss': 2.5}\n{'loss': 2}\n"),
      ElementsAre("#1 loss=2.5", "#2 loss=2"));
}

TEST(Logs, RanksThatRepeatALineCountOnceAndARestartStartsAfresh) {
  const auto lines = [](std::initializer_list<int> steps) {
    std::string text;
    for (const int step : steps) text += fmt::format("[default0]:loss = 1, step = {}\n", step);
    return Read(text);
  };
  EXPECT_THAT(lines({1, 1, 2, 3, 2, 3}), ElementsAre("1x1 loss=1", "2x1 loss=1", "3x1 loss=1"));
  EXPECT_THAT(lines({1, 2, 3, 1}),
              ElementsAre("1x1 loss=1", "2x1 loss=1", "3x1 loss=1", "1x1 loss=1"));
}

TEST(Logs, FailuresBecomeIncidents) {
  EXPECT_THAT(Read("[rank1]:[rank9]: torch.OutOfMemoryError: CUDA out of memory. GPU 1 has a total "
                   "capacity of 2.00 GiB\n"
                   "[E520 06:31:05 P.cpp:757] [Rank 4] Watchdog caught collective operation "
                   "timeout: WorkNCCL\n"
                   "| ValueError: bad shape | |\nan Error: in passing\n",
                   true),
              ElementsAre("rank: 9 gpu: 1 device { capacity_bytes: 2147483648 }",
                          HasSubstr(R"(rank: 9 gpu: 1 incident { kind: "out_of_memory")"),
                          HasSubstr(R"(rank: 4 incident { kind: "collective_timeout")"),
                          R"(incident { kind: "error" message: "ValueError: bad shape" })"));
}

TEST(Logs, UsersRulesComeFirstAndTheirMistakesNameTheLine) {
  const TempFolder folder;
  const std::array files = {folder.Write(
      "rules",
      "# mine\r\nstep it=(?P<step>\\d+) t=(?P<step_ms>NUMBER) ppl=(?P<perplexity>NUMBER)\r\n")};
  EXPECT_THAT(Read("it=1 t=12.5 ppl=3\n", false, *Must(LogRules::Make(files))),
              ElementsAre("1x1 12.5ms perplexity=3"));
  for (const char* bad : {"\nstep (", "\nstepp x", "\nstep"}) {
    folder.Write("rules", bad);
    EXPECT_THAT(Message(LogRules::Make(files).status()), HasSubstr("rules, line 2"));
  }
}

RC_GTEST_PROP(Logs, GiveTheSameRecordsHoweverTheTextIsDivided, ()) {
  std::string text;
  for (int64_t left = Pick(1, 25); left > 0; --left) {
    text += *rc::gen::element<std::string>(fmt::format("loss = 1.25, step = {}", Pick(1, 9)),
                                           "ERROR - x", "Epoch 1/2",
                                           "5/5 [=] - 1s 2ms/step - loss: 1", "other", "");
    text += *rc::gen::element<std::string>("\n", "\r\n", "\r", "\r\r\n");
  }
  const auto records = [&](bool divide) {
    std::map<std::tuple<uint64_t, bool, size_t>, std::string> by_id;
    LogReader reader(BuiltIn(), "a");
    for (std::string_view rest = text; !rest.empty();) {
      const size_t size = divide ? Pick(1, 40) : rest.size();
      reader.Feed(rest.substr(0, size));
      rest.remove_prefix(std::min(size, rest.size()));
      if (rest.empty()) reader.Finish();
      for (CaptureDraft& draft : reader.Take()) {
        for (const pb::Step& step : draft.logged_steps)
          by_id[{draft.id, true, draft.first_logged_step++}] = OneLine(step);
        for (const pb::Finding& finding : draft.findings)
          by_id[{draft.id, false, draft.first_finding++}] = OneLine(finding);
      }
    }
    return by_id;
  };
  RC_ASSERT(records(true) == records(false));
}

}  // namespace
}  // namespace steptrace
