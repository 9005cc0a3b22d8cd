// The damage that Kineto writes costs at most the event that it is in, and is counted.
#include "agent/formats/json_repair.h"
#include "tests/support/property.h"
#include "tests/support/traces.h"
#include "trace/flaws.h"
#include "trace/step_checks.h"

namespace steptrace {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::IsSupersetOf;

// Two steps, with enough repeats that the reader is on its fast path.
Kineto SoundTrace() {
  Kineto trace;
  trace.Step(1, 0, 100).Step(2, 100, 100);
  for (int64_t at = 0; at < 4; ++at) trace.Launch(at, 50 * at).Kernel(50 * at + 2, 10, at);
  return trace;
}

constexpr const char* kTrailer = R"(, "distributedInfo": {"rank": 5})";

// The event that `add` makes is tried in the middle of the events, and as the last.
template <typename Add, typename Check>
void ForBothPlaces(Add add, Check check) {
  for (const bool last : {false, true}) {
    Kineto sound = SoundTrace();
    Kineto damaged = SoundTrace();
    add(damaged);
    if (!last) {
      sound.Memory(5, 64);
      damaged.Memory(5, 64);
    }
    const Encoded encoded(damaged.Text(kTrailer));
    EXPECT_THAT(encoded.Events(), IsSupersetOf(EventsOfJson(sound.Text())));
    EXPECT_EQ(encoded.capture.rank(), 5);
    ASSERT_EQ(encoded.steps.size(), 2);
    check(encoded);
  }
}

void ExpectRepairedInFirstStep(const Encoded& encoded) {
  EXPECT_EQ(encoded.Count(pb::FLAW_EVENT_REPAIRED), 1);
  EXPECT_EQ(encoded.capture.flaws_size(), 1);
  EXPECT_EQ(encoded.steps[0].flaws_size(), 1);
  EXPECT_FALSE(IsPartial(encoded.steps[0]));
  EXPECT_TRUE(encoded.steps[1].flaws().empty());
  EXPECT_EQ(encoded.steps[0].devices(0).work().compute_ns(), 25'000);
}

TEST(ChromeDamage, NamesAreRepairedToWhatWasMeant) {
  for (const auto& [written, meant] : std::vector<std::pair<std::string, std::string>>{
           {R"(say "hi")", ""},
           {R"(a", "b)", ""},
           {R"({"lr": "warm", "opt": "sgd"}(2): f)", ""},
           {R"(")", ""},
           {R"(x"})", ""},
           {R"(x"}])", ""},
           {R"(cfg {"opt": [{"n": "sgd"}], "x": 1})", ""},
           {R"([{"id": 1}, {"id": 2}, {"id": 3}, {"id": 4}, {"id": 5}, {"id": 6}])", ""},
           {R"([{"id": 1}, {"id": 2}])", ""},
           {R"(f("a"], "b": [)", ""},
           {R"(src\train\unet.py)", ""},
           {R"(C:\dir\)", ""},
           {"two\n\tlines", ""},
           {std::string("nul\0byte", 8), ""},
           {R"(\ud800)", ""},
           {"bad\xC3(\xFF", "bad\uFFFD(\uFFFD"},
           {"kept\\t\"", "kept\t\""}}) {
    SCOPED_TRACE(written);
    const std::string name = written;
    const std::string expected = "name=" + (meant.empty() ? written : meant) + " ph=X";
    ForBothPlaces([&](Kineto& trace) { trace.Gpu("kernel", name, 7, 20, 5); },
                  [&](const Encoded& encoded) {
                    ExpectRepairedInFirstStep(encoded);
                    EXPECT_THAT(encoded.Events(), Contains(HasSubstr(expected)));
                  });
  }
}

TEST(ChromeDamage, ValuesAreRepairedAndTheirNeighboursKept) {
  for (const auto& [written, meant] : std::vector<std::pair<std::string, std::string>>{
           {R"(, "x": inf)", R"("inf")"},
           {R"(, "x": -nan)", R"("-nan")"},
           {R"(, "x": N/A)", R"("N/A")"},
           {R"(, "x": not known)", R"("not known")"},
           {R"(, "x": )", "null"},
           {R"(, "x": 1,)", "1"},
           {R"( "x": 1)", "1"},
           {R"(, "x": [1, inf])", R"("[1, inf]")"},
           {R"(, "x": "a "b" c")", R"("a \"b\" c")"},
           {R"(, "x": ["a"b"])", R"("[\"a\"b\"]")"},
           {R"(, "x": "C:\Users\")", R"("C:\\Users\\")"}}) {
    for (const std::string after : {"", R"(, "y": 2)"}) {
      SCOPED_TRACE(written + after);
      const std::string args = written + after;
      const std::string expected = "args.x=" + meant + (after.empty() ? " " : " args.y=2 ");
      ForBothPlaces([&](Kineto& trace) { trace.Gpu("kernel", "gemm", 7, 20, 5, -1, args); },
                    [&](const Encoded& encoded) {
                      ExpectRepairedInFirstStep(encoded);
                      EXPECT_THAT(encoded.Events(), Contains(HasSubstr(expected)));
                    });
    }
  }
}

TEST(ChromeDamage, EachRepeatOfADamagedEventIsCounted) {
  Kineto trace = SoundTrace();
  for (int64_t at = 0; at < 10; ++at)
    trace.Gpu("kernel", "gemm", 7, 20, 5, -1, at % 2 == 0 ? R"(, "x": 1.5)" : R"(, "x": inf)");
  EXPECT_EQ(Encoded(trace.Text()).Count(pb::FLAW_EVENT_REPAIRED), 5);
}

TEST(ChromeDamage, NumbersInQuotesAndHugeIdsStillJoinWorkToItsLaunch) {
  for (const std::string id : {R"("77")", "18446744073709551615"}) {
    const Encoded encoded(
        Kineto()
            .Step(1, 0, 10)
            .Host("cuda_runtime", "cudaLaunchKernel", 1, 1,
                  R"("correlation": )" + (id[0] == '"' ? "77" : id))
            .Event(fmt::format(
                R"({{"ph": "X", "cat": "kernel", "name": "k", "pid": "3", "tid": "7", "ts": "{}", "dur": "30", )"
                R"("args": {{"device": "3", "stream": "7", "correlation": {}}}}})",
                kOriginUs + 20, id))
            .Text());
    EXPECT_EQ(encoded.steps[0].duration_ns(), 50'000);
    EXPECT_EQ(encoded.steps[0].devices(0).gpu(), 3);
  }
}

TEST(ChromeDamage, AnEventWithNoUsableTimeIsDroppedAndItsStepIsPartial) {
  const std::string now = std::to_string(kOriginUs + 20);
  for (const auto& [start, duration] :
       std::vector<std::pair<std::string, std::string>>{{"0", "0"},
                                                        {"0", now},
                                                        {now, "-5"},
                                                        {now, "-" + now},
                                                        {now, "18446744073709551"},
                                                        {now, "900000000000000"},
                                                        {"4000000000000000", "5"},
                                                        {now, "inf"},
                                                        {"", "5"},
                                                        {"null", "5"}}) {
    SCOPED_TRACE(fmt::format("{} {}", start, duration));
    const std::string event = fmt::format(
        R"({{"ph": "X", "cat": "kernel", "name": "k", "pid": 0, "tid": 7, "ts": {}, "dur": {}, "args": {{"correlation": 1}}}})",
        start, duration);
    ForBothPlaces([&](Kineto& trace) { trace.Event(event); },
                  [](const Encoded& encoded) {
                    EXPECT_EQ(encoded.Count(pb::FLAW_EVENT_UNTIMED), 1);
                    EXPECT_EQ(encoded.steps[0].duration_ns(), 100'000);
                    EXPECT_EQ(encoded.steps[0].devices(0).work().compute_ns(), 20'000);
                    EXPECT_TRUE(IsPartial(encoded.steps[0]));
                    EXPECT_FALSE(IsPartial(encoded.steps[1]));
                  });
  }
}

TEST(ChromeDamage, AnEndMarkerFarInTheFutureTouchesNoFigure) {
  for (const std::string time : {"4000000000000000", "9223372036854775.807"}) {
    ForBothPlaces(
        [&](Kineto& trace) {
          trace.Event(
              R"({"name": "Record Window End", "ph": "i", "s": "g", "pid": "", "tid": "", "ts": )" +
              time + "}");
        },
        [](const Encoded& encoded) {
          EXPECT_EQ(encoded.capture.end_ns(), (kOriginUs + 200) * 1000);
          for (const pb::Step& step : encoded.steps) EXPECT_FALSE(IsPartial(step));
        });
  }
}

TEST(ChromeDamage, WhatCannotBeReadCostsOnlyItself) {
  for (const std::string& event :
       {std::string(R"({"ph": "X", "cat": "kernel", "na)"), std::string("{garbage}"),
        std::string("17"), std::string(R"({"name": "no phase"})"), std::string(100, '\0'),
        R"({"ph": "i", "ts": 1, "name": ")" + std::string(3 << 20, 'x') + R"("})"}) {
    SCOPED_TRACE(event.substr(0, 40));
    ForBothPlaces([&](Kineto& trace) { trace.Event(event); },
                  [](const Encoded& encoded) {
                    EXPECT_EQ(encoded.Count(pb::FLAW_EVENT_UNREADABLE), 1);
                    EXPECT_TRUE(IsPartial(encoded.steps[0]));
                  });
  }
}

TEST(ChromeDamage, DamageOutsideTheEventsDoesNotHideWhatFollowsIt) {
  for (const std::string member :
       {R"("INFO": ["option "fast" ignored"])", R"("WARNING": ["5" wide", "b"])",
        R"("traceName": "C:\tmp\u.json")", R"("note": "a "b", c")", R"("x": )",
        R"("x": {"a": N/A, "b": 1})", R"("INFO": ["a": "b"])"}) {
    SCOPED_TRACE(member);
    const std::string text =
        Kineto()
            .Step(1, 5 - kOriginUs, 10)
            .Text(", " + member + R"(, "baseTimeNanoseconds": 1711964646000000000)");
    for (const std::string& form : {text, "{" + member + ",\n" + text.substr(1)}) {
      const Encoded encoded(form);
      EXPECT_EQ(encoded.steps[0].start_ns(), 1711964646000005000);
      EXPECT_GE(encoded.Count(pb::FLAW_HEADER_REPAIRED), 1);
      EXPECT_FALSE(IsPartial(encoded.steps[0]));
    }
  }
}

TEST(ChromeDamage, AFileCutAtAnyByteSaysSoAndInventsNothing) {
  const std::string text =
      SoundTrace().Text(R"(, "distributedInfo": {"rank": 15}, "traceName": "a")");
  const std::vector<std::string> whole = EventsOfJson(text);
  const CaptureDraft complete = Must(ReadText(text));
  for (size_t size = 1; size < text.size(); ++size) {
    SCOPED_TRACE(size);
    absl::StatusOr<CaptureDraft> draft = ReadText(text.substr(0, size));
    if (!draft.ok()) {
      EXPECT_LT(size, text.find("ProfilerStep#2"));
      EXPECT_EQ(draft.status().code(), Code::kUnavailable);
      continue;
    }
    EXPECT_NE(draft->id, complete.id);
    const Encoded encoded(*std::move(draft));
    EXPECT_TRUE(encoded.capture.replaceable());
    EXPECT_EQ(encoded.capture.family(), complete.capture.family());
    EXPECT_TRUE(encoded.capture.rank() == 15 ||
                encoded.capture.rank_source() == pb::RANK_SOURCE_NONE);
    EXPECT_TRUE(std::ranges::includes(whole, encoded.Events()));
    for (const pb::Step& step : encoded.steps) EXPECT_TRUE(IsPartial(step));
  }
}

RC_GTEST_PROP(ChromeDamage, WhateverIsDoneToAFileWhatComesOutCanBeStored, ()) {
  std::string text = SoundTrace().Memory(5, 64).Text(kTrailer);
  for (int64_t left = Pick(1, 6); left > 0; --left) {
    text.replace(Pick(0, std::ssize(text) - 1), Pick(0, 12),
                 *rc::gen::element<std::string>("", "\"", "\\", "{", "}", "[", "]", ",", ":", "\n",
                                                "9", "-", "\xFF", "e9"));
  }
  absl::StatusOr<CaptureDraft> draft = ReadText(text);
  if (!draft.ok()) return;
  const Encoded encoded(*std::move(draft));
  RC_ASSERT(encoded.Events().size() == encoded.capture.size().events());
  for (const pb::Batch& batch : encoded.batches) {
    RC_ASSERT(pb::Batch().ParseFromString(batch.SerializeAsString()));
    for (const pb::StepRun& run : batch.step_runs()) Must(CheckStepRun(run));
  }
}

RC_GTEST_PROP(ChromeDamage, ARepairedValueIsValid, (const std::string& text)) {
  RC_ASSERT(json::IsValid(json::RepairValue(text)));
  RC_ASSERT(json::IsValid(json::RepairValue('"' + text + '"')));
}

RC_GTEST_PROP(ChromeDamage, NoNameOrArgumentCostsAnyOtherEvent, ()) {
  std::string text;
  for (int64_t left = Pick(1, 10); left > 0; --left) {
    text += *rc::gen::element<std::string>("\"", "\\", "{", "}", "[", "]", ", ", ": ", "\n", "a",
                                           "\"id\": ", "\"x\": ", "\"}");
  }
  Kineto sound;
  Kineto damaged;
  const bool in_name = OneIn(2);
  damaged.Step(0, -10, 5).Host("cpu_op", in_name ? text : "op", 1, 1,
                               in_name ? "" : "\"a\": \"" + text + '"');
  for (Kineto* trace : {&sound, &damaged}) trace->Step(1, 0, 100).Launch(1, 5).Kernel(10, 10, 1);
  const Encoded encoded(damaged.Text(kTrailer));
  RC_LOG() << text;
  RC_ASSERT(std::ranges::includes(encoded.Events(), EventsOfJson(sound.Text())));
  RC_ASSERT(encoded.capture.rank() == 5U);
}

TEST(ChromeDamage, TheRankSurvivesDamageBesideIt) {
  for (const std::string damage : {R"("pg_desc": "a "b")", R"("nccl_version": N/A)", ""}) {
    EXPECT_EQ(Encoded(SoundTrace().Text(R"(, "distributedInfo": {"rank": 5, )" + damage + "}"))
                  .capture.rank(),
              5);
  }
}

}  // namespace
}  // namespace steptrace
