// What an agent keeps on disk, and when it takes a file to be ready.
#include "agent/spool.h"

#include <map>

#include "agent/ledger.h"
#include "agent/watcher.h"
#include "tests/support/property.h"
#include "tests/support/traces.h"

namespace steptrace {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::IsEmpty;

RC_GTEST_PROP(Spool, AgreesWithAMapAcrossRestarts, ()) {
  const TempFolder folder;
  auto spool = Must(Spool::Open(folder.path(), 1 << 20, 0));
  std::map<uint64_t, uint64_t> model;
  for (int64_t left = Pick(0, 12); left > 0; --left) {
    if (OneIn(4)) {
      folder.Write("0000000000000099.batch.tmp", "half written");
      spool = Must(Spool::Open(folder.path(), 1 << 20, 0));
    } else if (OneIn(3) && !model.empty()) {
      spool->Remove(model.extract(std::next(model.begin(), Pick(0, std::ssize(model) - 1))).key());
    } else {
      pb::Batch batch;
      batch.set_capture_id(Pick(1, 1000));
      RC_ASSERT(model.lower_bound(spool->next_number()) == model.end());
      model[spool->next_number()] = batch.capture_id();
      Must(spool->Append(batch));
    }
  }
  uint64_t next = 0;
  for (const auto& [number, id] : model) {
    RC_ASSERT(spool->WaitForBatch(next, {}) == number);
    RC_ASSERT(Must(spool->Read(number)).capture_id() == id);
    next = number + 1;
  }
  RC_ASSERT((spool->bytes() == 0) == model.empty());
}

TEST(Spool, NoticesAFileCutOrChangedAtAnyByte) {
  const TempFolder folder;
  const auto spool = Must(Spool::Open(folder.path(), 1 << 20, 7));
  pb::Batch batch;
  batch.set_job("a job with a name");
  Must(spool->Append(batch));
  const std::string name = "0000000000000007.batch";
  const std::string bytes = Must(ReadWholeFile(folder.path() / name));
  for (size_t at = 0; at < bytes.size(); ++at) {
    std::string changed = bytes;
    changed[at] ^= 1;
    for (const std::string& damaged : {changed, bytes.substr(0, at)}) {
      folder.Write(name, damaged);
      EXPECT_EQ(spool->Read(7).status().code(), Code::kDataLoss) << at;
    }
  }
  EXPECT_TRUE(std::filesystem::exists(spool->SetAside(7).value()));
  EXPECT_EQ(spool->bytes(), 0);
}

ListedFile Listed(const std::filesystem::path& path) {
  std::vector<ListedFile> files;
  ListFiles(path, "", files);
  return files.at(0);
}

TEST(Ledger, RemembersAcrossRestartsUntilTheFileChangesOrItsBatchIsLost) {
  const TempFolder folder;
  const ListedFile kept = Listed(folder.Write("kept", "1"));
  const ListedFile lost = Listed(folder.Write("lost", "1"));
  const ListedFile lost_early = Listed(folder.Write("lost early", "1"));
  auto ledger = Must(Ledger::Open(folder.path() / "ledger"));
  ledger->Add(kept, 0, 2);
  ledger->Add(lost, 2, 4);
  ledger->Forget(2);
  ledger->Forget(4);
  ledger->Add(lost_early, 4, 6);
  folder.Write("ledger", Must(ReadWholeFile(folder.path() / "ledger")) + "torn");

  ledger = Must(Ledger::Open(folder.path() / "ledger"));
  EXPECT_TRUE(ledger->Has(kept));
  EXPECT_FALSE(ledger->Has(lost));
  EXPECT_FALSE(ledger->Has(lost_early));
  EXPECT_FALSE(ledger->Has(Listed(folder.Write("kept", "12"))));
  EXPECT_EQ(ledger->end_batch(), 6);
}

TEST(Ledger, NeverClaimsAFileBecauseOfDamageAtAnyByte) {
  const TempFolder folder;
  const ListedFile read = Listed(folder.Write("a", "1"));
  const ListedFile unread = Listed(folder.Write("c", "1"));
  Must(Ledger::Open(folder.path() / "ledger"))->Add(read, 0, 2);
  const std::string bytes = Must(ReadWholeFile(folder.path() / "ledger"));
  for (size_t at = 0; at < bytes.size(); ++at) {
    std::string changed = bytes;
    changed[at] ^= 'a' ^ 'c';
    for (const std::string& damaged : {changed, bytes.substr(0, at)}) {
      const auto ledger = Must(Ledger::Open(folder.Write("ledger", damaged)));
      EXPECT_FALSE(ledger->Has(read) || ledger->Has(unread)) << at;
    }
  }
}

TEST(Spool, SetsAsideNoMoreThanItsCap) {
  const TempFolder folder;
  const auto spool = Must(Spool::Open(folder.path(), 4096, 0));
  Must(spool->Append({}));
  Must(spool->Append({}));
  EXPECT_TRUE(spool->SetAside(0).has_value());
  EXPECT_FALSE(spool->SetAside(1).has_value());
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
}

TEST(Watcher, OffersAFileOnceItStopsChanging) {
  const TempFolder folder;
  const auto ledger = Must(Ledger::Open(folder.Write("state/ledger", "")));
  Watcher watcher({folder.path()}, folder.path() / "state", 60s);
  Watcher::Clock::time_point now;
  const auto scan = [&](Watcher::Clock::duration later) {
    std::vector<std::string> names;
    for (const Watcher::Ready& ready : watcher.Scan(*ledger, now += later)) {
      names.push_back(ready.file.path.filename().string() + (ready.abandoned ? " abandoned" : ""));
    }
    return names;
  };
  folder.Write("a/b/trace", "1");
  folder.Write("trace.tmp", "1");
  folder.Write(".trace.rsync", "1");
  std::filesystem::create_directory_symlink(folder.path(), folder.path() / "a/loop");
  EXPECT_THAT(scan(1s), IsEmpty());
  const ListedFile file = Listed(folder.Write("a/b/trace", "12"));
  EXPECT_THAT(scan(1s), IsEmpty());
  EXPECT_THAT(scan(1s), ElementsAre("trace"));
  EXPECT_TRUE(watcher.PutOff(file, now));
  EXPECT_THAT(scan(59s), IsEmpty());
  EXPECT_THAT(scan(1s), ElementsAre("trace abandoned"));
  ledger->Add(file, 0, 0);
  EXPECT_THAT(scan(1s), IsEmpty());
}

}  // namespace
}  // namespace steptrace
