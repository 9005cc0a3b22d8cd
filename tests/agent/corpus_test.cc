// Every event of real traces survives reading, encoding and decoding.
#include <zlib.h>

#include <array>

#include "agent/file_listing.h"
#include "agent/identity.h"
#include "tests/support/traces.h"

namespace steptrace {
namespace {

std::string Inflated(const std::filesystem::path& path) {
  gzFile file = gzopen(path.c_str(), "rb");
  std::string text;
  std::array<char, 65536> buffer{};
  for (int size = 0; (size = gzread(file, buffer.data(), buffer.size())) > 0;)
    text.append(buffer.data(), size);
  gzclose(file);
  return text;
}

void ExpectAllEventsKept(const std::vector<ListedFile>& files) {
  ASSERT_FALSE(files.empty());
  for (const ListedFile& file : files) {
    const std::vector<std::string> stored =
        Encoded(std::move(Must(ReadTraceFile(file.path, {}))[0])).Events();
    const std::vector<std::string> written = EventsOfJson(Inflated(file.path));
    const auto [ours, theirs] = std::ranges::mismatch(stored, written);
    ASSERT_EQ(stored.size(), written.size()) << file.path;
    ASSERT_TRUE(ours == stored.end()) << file.path << "\n" << *ours << "\n" << *theirs;
  }
}

TEST(RealTraces, EveryEventOfTheFixturesIsKept) {
  std::vector<ListedFile> files;
  ListFiles(STEPTRACE_SOURCE_DIR "/tests/fixtures/gloo-2-ranks", "", files);
  ExpectAllEventsKept(files);
}

TEST(RealTraces, EveryEventOfTheCorpusIsKept) {
  const std::filesystem::path corpus = ProcessEnvironment("STEPTRACE_SHARED") + "/corpus";
  if (!std::filesystem::exists(corpus)) GTEST_SKIP() << "$STEPTRACE_SHARED holds no corpus";
  std::vector<ListedFile> files;
  for (const char* part : {"kineto", "tf1", "seeds/000_b27bc62dd16d73f7.txt"})
    ListFiles(corpus / part, "", files);
  ExpectAllEventsKept(files);
}

}  // namespace
}  // namespace steptrace
