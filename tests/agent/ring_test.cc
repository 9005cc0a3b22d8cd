// It is a program of its own, built with ThreadSanitizer and with no library that lacks it.
#include <gtest/gtest.h>

#include <set>
#include <thread>

#include "agent/live/ring_reader.h"
#include "agent/probe/ring_writer.h"

namespace steptrace::ring {
namespace {

TEST(Ring, EachEventOfManyThreadsIsReadWholeAndInOrderOrElseCounted) {
  constexpr uint32_t kThreads = 4;
  constexpr int64_t kEach = kRecords;
  const std::unique_ptr<Writer> writer = Writer::Create();
  ASSERT_NE(writer, nullptr);
  Reader reader(writer->memory(), 0);
  std::atomic<uint32_t> finished = 0;
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (uint32_t thread = 0; thread < kThreads; ++thread) {
    threads.emplace_back([&, thread] {
      for (int64_t at = 0; at < kEach; ++at) {
        const Name name = writer->Intern(std::to_string(at % 5000), Kind::kForward);
        writer->Push({.type = Type::kSpan, .name = name, .track = thread, .a = at, .c = ~at});
      }
      ++finished;
    });
  }
  std::vector<int64_t> last(kThreads, -1);
  std::set<Name> names;
  uint64_t read = 0;
  for (bool more = true; more;) {
    more = finished < kThreads;
    reader.Read([&](const Event& event, uint64_t position) {
      ASSERT_EQ(position, read++);
      ASSERT_EQ(event.c, ~event.a);
      ASSERT_LT(std::exchange(last.at(event.track), event.a), event.a);
      ASSERT_EQ(reader.Text(event.name), std::to_string(event.a % 5000));
      names.insert(event.name);
    });
    reader.Release(reader.position());
  }
  EXPECT_EQ(read + writer->header().dropped, kThreads * kEach);
  EXPECT_EQ(names.size(), 5000);
}

TEST(Ring, AFullOneKeepsRoomForSteps) {
  const std::unique_ptr<Writer> writer = Writer::Create();
  for (uint64_t at = 0; at < kRecords; ++at) writer->Push({.type = Type::kSpan});
  EXPECT_EQ(writer->header().dropped, kRecords / 8);
  for (uint64_t at = 0; at <= kRecords / 8; ++at) writer->Push({.type = Type::kStep});
  EXPECT_EQ(writer->header().dropped, kRecords / 8 + 1);
}

TEST(Ring, ASlotThatADeadThreadLeftUnfinishedHidesNothingAfterIt) {
  const std::unique_ptr<Writer> writer = Writer::Create();
  writer->Push({.type = Type::kSpan, .a = 1});
  ++writer->header().head;
  writer->Push({.type = Type::kSpan, .a = 3});
  Reader reader(writer->memory(), 0);
  std::vector<int64_t> read;
  const auto note = [&](const Event& event, uint64_t) { read.push_back(event.a); };
  reader.Read(note);
  EXPECT_EQ(read, std::vector<int64_t>{1});
  EXPECT_EQ(reader.ReadToEnd(note), 1);
  EXPECT_EQ(read, (std::vector<int64_t>{1, 3}));
}

TEST(Ring, NamesBeyondItsRoomKeepTheirKind) {
  const std::unique_ptr<Writer> writer = Writer::Create();
  const Reader reader(writer->memory(), 0);
  const Name first = writer->Intern("first", Kind::kInput);
  for (int at = 0; at < 70'000; ++at) writer->Intern(std::to_string(at), Kind::kOther);
  const Name late = writer->Intern("late", Kind::kInput);
  EXPECT_EQ(reader.Text(late), "(unnamed)");
  EXPECT_EQ(KindOf(late), Kind::kInput);
  EXPECT_EQ(writer->Intern("first", Kind::kInput), first);
}

}  // namespace
}  // namespace steptrace::ring
