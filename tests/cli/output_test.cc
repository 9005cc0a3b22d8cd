#include "cli/record.h"
#include "cli/table.h"
#include "cli/terminal.h"
#include "cli/units.h"
#include "tests/support/traces.h"

namespace steptrace {
namespace {

TEST(Units, ReadAndWriteAsPeopleDo) {
  EXPECT_EQ(HumanDuration(int64_t{126'768'000}), "126.8 ms");
  EXPECT_EQ(HumanBytes(5'386'251'020), "5.02 GiB");
  EXPECT_EQ(HumanCount(1'002'003), "1,002,003");
  EXPECT_EQ(Rfc3339(1711964646001000000), "2024-04-01T09:44:06.001000000Z");
  EXPECT_EQ(Must(ParseInstant("2024-04-01T11:44:06.001+02:00")), 1711964646001000000);
  EXPECT_EQ(Must(ParseDuration("1h30m")), 5400 * kSecond);
  EXPECT_EQ(Must(ParseDuration("2d")), 172'800 * kSecond);
  EXPECT_EQ(Must(ParseBytes("1.5GiB")), 3U << 29);
  EXPECT_EQ(Must(ParseBytes("2 MB")), 2'000'000);
  for (const char* bad : {"", "-1", "nan", "inf", "5x", "1e99"}) {
    EXPECT_FALSE(ParseDuration(bad).ok() || ParseBytes(bad).ok() || ParseInstant(bad).ok()) << bad;
  }
}

TEST(NextCommand, CanBePastedIntoAShell) {
  EXPECT_EQ(NextCommand("team/llama-7b", " --data d"), "steptrace overview team/llama-7b --data d");
  EXPECT_EQ(NextCommand("run(2);$x", ""), "steptrace overview 'run(2);$x'");
  EXPECT_EQ(NextCommand("it's", ""), R"(steptrace overview 'it'\''s')");
  EXPECT_EQ(NextCommand("-a b", " --data d"), "steptrace overview --data d -- '-a b'");
}

TEST(Wrap, KeepsANumberWithItsUnitAndACommandWhole) {
  EXPECT_THAT(Wrap("it took 13.8 µs, on rank 2 of 4 slow ones. See `steptrace why`.", 12),
              testing::ElementsAre("it took", "13.8 µs, on", "rank 2 of 4", "slow ones.", "See",
                                   "`steptrace why`."));
}

TEST(Table, AParagraphIsNeverCut) {
  Table table({{"N"}, {"MESSAGE", Table::Column::kParagraph}});
  const std::string word(30, 'a');
  table.AddRow({"1", word + ' ' + word});
  EXPECT_EQ(table.Render(50), "N  MESSAGE\n1  " + word + "\n   " + word + '\n');
}

TEST(Record, LeavesOutWhatIsUnknownAndKeepsTextAsText) {
  Record record;
  record.Add("name", "=a,\"b\"\n")
      .Add("count", 3)
      .Add("share", std::optional<double>())
      .Add("ok", true);
  EXPECT_EQ(record.Json(), R"({"name": "=a,\"b\"\u000a", "count": 3, "ok": true})");
  EXPECT_EQ(record.CsvHeading(), "name,count,share,ok\n");
  EXPECT_EQ(record.CsvLine(), "\"'=a,\"\"b\"\"\uFFFD\",3,,true\n");
}

TEST(Table, FitsItsWidthAndSaysWhatItLeftOut) {
  Table table({{"N"},
               {"UNKNOWN"},
               {"EXTRA", Table::Column::kNumber, 1},
               {"NAME", Table::Column::kLongText}});
  table.AddRow({"12", "", "x", "\x1B[2Jabcdefghijklmnopqrstuvwxyz"});
  EXPECT_EQ(table.Render(std::nullopt),
            " N  EXTRA  NAME\n12      x  \uFFFD[2Jabcdefghijklmnopqrstuvwxyz\n");
  EXPECT_THAT(
      table.Render(29),
      testing::StartsWith(
          " N  NAME\n12  \uFFFD[2Jabcdefghijklmnopqrst…\nLeft out to fit: EXTRA.\nText was cut"));
}

}  // namespace
}  // namespace steptrace
