#include "storage/sequence_mark.h"

#include <fcntl.h>
#include <unistd.h>

#include "trace/status.h"
#include "trace/text.h"
#include "trace/vocabulary.h"

namespace steptrace {
namespace {

constexpr std::string_view kName = "ACKNOWLEDGED";

std::string LineOf(uint64_t sequence) {
  const std::string digits = fmt::format("{:020}", sequence);
  return fmt::format("{} {:016x}\n", digits, Hash(digits));
}

}  // namespace

uint64_t SequenceMark::Read(const std::filesystem::path& folder) {
  const std::string line = ReadWholeFile(folder / kName).value_or("");
  const uint64_t sequence = ParseInteger(line.substr(0, 20)).value_or(0);
  return line == LineOf(sequence) ? sequence : 0;
}

absl::StatusOr<SequenceMark> SequenceMark::Open(const std::filesystem::path& folder) {
  absl::StatusOr<File> file = File::Open(folder / kName, O_WRONLY | O_CREAT);
  RETURN_IF_ERROR(Within((folder / kName).string(), file.status()));
  return SequenceMark(*std::move(file));
}

void SequenceMark::Set(uint64_t sequence) const {
  const std::string line = LineOf(sequence);
  std::ignore = pwrite(file_.descriptor(), line.data(), line.size(), 0);
}

}  // namespace steptrace
