// Sound Chrome traces: every event comes through, however the file is spelled or stored.
#include <random>

#include "agent/formats/json_scan.h"
#include "tests/support/one_line.h"
#include "tests/support/property.h"
#include "tests/support/traces.h"
#include "trace/flaws.h"

namespace steptrace {
namespace {

using testing::HasSubstr;

std::string Replaced(std::string text, std::string_view from, std::string_view to) {
  for (size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size())
    text.replace(at, from.size(), to);
  return text;
}

std::string AnyValue() {
  if (OneIn(3)) return std::to_string(*rc::gen::arbitrary<int64_t>());
  return *rc::gen::element<std::string>("7", "-1", "0", "0.25", "1e5", "-2.5E-3", "null", "true",
                                        "18446744073709551615", "-9223372036854775808",
                                        "12345678901234567", "123456789012345678901234567890",
                                        R"("")", R"("a\"b\\")", R"("}, {\"ph\": \"X\"")", "\"µs\"",
                                        "[]", "[[1, 2], [\"]\"]]", R"({"a": {"ph": "}"}})");
}

RC_GTEST_PROP(ChromeTrace, KeepsEveryEventAsAnotherParserReadsIt, ()) {
  Kineto trace;
  for (int64_t left = Pick(1, 150); left > 0; --left) {
    const auto time = [](int64_t origin) {
      return std::to_string(origin + Pick(0, 300)) +
             *rc::gen::element<std::string>("", ".5", ".25", ".001", ".9996");
    };
    const std::string phase = *rc::gen::element<std::string>("X", "X", "i", "f");
    std::string event =
        fmt::format(R"({{"ph": "{}", "cat": "{}", "name": "op{}", "pid": 0, "tid":{}{},"ts": {})",
                    phase, OneIn(2) ? "cpu_op" : "kernel", Pick(9, 10), OneIn(9) ? "\n " : " ",
                    Pick(9, 10), time(kOriginUs));
    if (phase == "X") event += R"(, "dur":)" + std::string(Pick(0, 2), ' ') + time(0);
    if (phase == "f") event += R"(, "bp": "e", "id": )" + AnyValue();
    if (!OneIn(4))
      event += fmt::format(R"(, "args": {{"a": {}, "{}": {}}})", AnyValue(),
                           OneIn(2) ? "ab" : "device", OneIn(2) ? "1" : AnyValue());
    trace.Event(event + "}");
  }
  const std::string text = trace.Text();
  const Encoded encoded(Must(ReadText(text)),
                        {.events_per_block = static_cast<size_t>(Pick(1, 200))});
  RC_ASSERT(encoded.Events() == EventsOfJson(text));
  RC_ASSERT(encoded.capture.flaws().empty());
}

// Several times the size of the reader's window.
std::string LongTrace() {
  Kineto trace;
  trace.Step(1, 0, 100'000);
  for (int64_t at = 0; at < 4000; ++at) {
    trace.Launch(at, 20 * at)
        .Gpu("kernel", fmt::format("k{}", at % 13), 7, 20 * at + 5, 1 + at % 7, at,
             fmt::format(R"(, "GB/s": 1.{}, "grid": [{}, 1])", at, at % 5));
  }
  return trace.Host("cpu_op", std::string(700'000, 'n'), 1, 2)
      .Text(R"(, "distributedInfo": {"rank": 3})");
}

TEST(ChromeTrace, OneCaptureHasOneIdHoweverItIsStored) {
  const std::string text = LongTrace();
  const std::vector<std::string> events = EventsOfJson(text);
  const uint64_t id = Must(ReadText(text)).id;
  for (const std::string& form :
       {text, Gzip(text), Gzip(text.substr(0, 1000)) + Gzip(text.substr(1000)),
        "\xEF\xBB\xBF" + text, Replaced(text, "\n", "\r\n"),
        Replaced(Replaced(text, "\n", ""), ": ", ":"), text + "\n\n",
        Replaced(text, "\"tid\": 41", "\"tid\": \"41\"")}) {
    const Encoded encoded(form);
    EXPECT_EQ(encoded.batches[0].capture_id(), id);
    EXPECT_EQ(encoded.capture.rank(), 3);
    EXPECT_TRUE(encoded.capture.flaws().empty());
    EXPECT_TRUE(encoded.Events() == events);
  }
  EXPECT_NE(Must(ReadText(Replaced(text, "\"rank\": 3", "\"rank\": 4"))).id, id);
  EXPECT_NE(Must(ReadText(Replaced(text, "\"dur\": 2,", "\"dur\": 3,"))).id, id);
}

TEST(ChromeTrace, BlocksStaySmallWhenNothingRepeats) {
  std::mt19937_64 random(1);
  Kineto trace;
  for (int64_t at = 0; at < 60'000; ++at) {
    trace.Host("cpu_op", fmt::format("op{}", at % 20'000), at, 1,
               fmt::format(R"("p": "{:x}{:x}", "q": {})", random(), random(), random()));
  }
  const std::string text = trace.Text();
  const Encoded encoded(text);
  EXPECT_GT(encoded.capture.size().blocks(), 2);
  for (const pb::Batch& batch : encoded.batches) EXPECT_LT(batch.ByteSizeLong(), 1'000'000);
  EXPECT_TRUE(encoded.Events() == EventsOfJson(text));
}

TEST(ChromeTrace, TimesAreExactToTheNanosecond) {
  EXPECT_EQ(json::MicrosecondsToNs("1712195495519689.047"), 1712195495519689047);
  EXPECT_EQ(json::MicrosecondsToNs("1.7121954955196890475e15"), 1712195495519689048);
  EXPECT_EQ(json::MicrosecondsToNs("\"12\""), 12'000);
  EXPECT_EQ(json::MicrosecondsToNs("1e-06"), 0);
  EXPECT_EQ(json::MicrosecondsToNs("-0.0016"), -2);
  for (const char* bad : {"", "inf", "1.", "1e", "12abc", "18446744073709551", "1e300"}) {
    EXPECT_EQ(json::MicrosecondsToNs(bad), std::nullopt) << bad;
  }
}

TEST(ChromeTrace, TheTimeBaseMayFollowTheEvents) {
  Kineto trace;
  trace.Step(1, 5 - kOriginUs, 10);
  const Encoded based(trace.Text(R"(, "baseTimeNanoseconds": 1711964646000000000)"));
  EXPECT_EQ(based.steps[0].start_ns(), 1711964646000005000);
  EXPECT_EQ(based.capture.clock(), pb::CLOCK_EPOCH);
  EXPECT_EQ(Encoded(trace.Text()).capture.clock(), pb::CLOCK_RELATIVE);
  const Encoded already_epoch(
      Kineto().Step(1, 0, 10).Text(R"(, "baseTimeNanoseconds": 1711964646000000000)"));
  EXPECT_EQ(already_epoch.steps[0].start_ns(), kOriginUs * 1000);
}

TEST(ChromeTrace, ReadsTheCategoriesAndThreadsOf2021) {
  const Encoded encoded(
      Kineto()
          .Host("Operator", "ProfilerStep#5", 0, 10)
          .Host("Runtime", "cudaLaunchKernel", 2, 1, R"("correlation": 8)")
          .Event(fmt::format(
              R"({{"ph": "X", "cat": "Kernel", "name": "k", "pid": 2, "tid": "stream 7", "ts": {}, "dur": 20, "args": {{"correlation": 8}}}})",
              kOriginUs + 5))
          .Event(fmt::format(
              R"({{"ph": "i", "name": "[memory]", "pid": 41, "tid": 41, "ts": {}, "args": {{"Device Type": 1, "Device Id": 2, "Bytes": 4}}}})",
              kOriginUs + 1))
          .Text());
  EXPECT_EQ(encoded.steps[0].duration_ns(), 25'000);
  EXPECT_EQ(OneLine(encoded.steps[0].devices(0)),
            R"(gpu: 2 work { compute_ns: 20000 streams { stream: "7" busy_ns: 20000 } })");
}

TEST(ChromeTrace, SaysWhyAFileIsNotATrace) {
  std::string bad_checksum = Gzip(LongTrace());
  bad_checksum[bad_checksum.size() - 6] ^= 1;
  struct Case {
    std::string text;
    Code code;
    const char* words;
  };
  for (const Case& bad :
       std::vector<Case>{{"", Code::kUnavailable, "empty"},
                         {Gzip(""), Code::kUnavailable, "empty"},
                         {R"({"schemaVersion": 1, "traceEvents": [{"ph": "X", "na)",
                          Code::kUnavailable, "before its first event"},
                         {"epoch 1 loss 0.5\n", Code::kUnimplemented, "not a trace"},
                         {R"({"learning_rate": 0.1})", Code::kUnimplemented, "no trace events"},
                         {R"([{"loss": 1}, {"loss": 2}])", Code::kUnimplemented, "no trace events"},
                         {std::string("PK\0\0", 4), Code::kUnimplemented, "neither"},
                         {R"({"schemaVersion": 1, "traceEvents": []})", Code::kFailedPrecondition,
                          "recorded no events"},
                         {bad_checksum, Code::kDataLoss, "checksum"}}) {
    const absl::Status status = ReadText(bad.text).status();
    EXPECT_EQ(status.code(), bad.code) << bad.words;
    EXPECT_THAT(Message(status), HasSubstr(bad.words));
  }
}

}  // namespace
}  // namespace steptrace
