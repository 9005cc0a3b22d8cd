#include <unistd.h>

#include <fstream>

#include "cli/commands/commands.h"
#include "cli/output_file.h"
#include "cli/query_client.h"
#include "cli/shared_flags.h"
#include "cli/terminal.h"
#include "cli/units.h"
#include "storage/backup.h"
#include "trace/status.h"
#include "trace/text.h"

namespace steptrace {
namespace {

class BackupCommand : public Command {
 public:
  Flags Declare() override {
    Flags flags = {{"file", "FILE", "Where to write it, or - for standard output.", Into(path_),
                    Flag::kRequired}};
    AddTargetFlags(target_, flags);
    return flags;
  }

  absl::Status Run() override {
    if (target_.data.empty() && SplitList(target_.collector).size() > 1) {
      return absl::InvalidArgumentError(
          "a backup is of one collector's store. Name one with --collector, and do so for each "
          "shard");
    }
    if (path_ == "-" && isatty(STDOUT_FILENO) != 0)
      return absl::InvalidArgumentError("a backup is not text, so send it to a file or a pipe");
    if (std::error_code ignored; std::filesystem::is_regular_file(path_, ignored)) {
      std::string start(kBackupMark.size(), '\0');
      if (std::ifstream(path_).read(start.data(), std::ssize(start)).gcount() > 0 &&
          start != kBackupMark)
        return Error(Code::kAlreadyExists, "{} exists, and is not a backup. Name another file",
                     path_);
    }
    ASSIGN_OR_RETURN(const auto file, OutputFile::Open(path_, OutputFile::kBackup));
    uint64_t bytes = 0;
    RETURN_IF_ERROR(Ask(target_, pb::BackupRequest(), [&](std::string_view piece) {
      bytes += piece.size();
      return file->Write(piece);
    }));
    RETURN_IF_ERROR(file->Finish());
    if (path_ != "-") PrintParagraph(fmt::format("Wrote {} to {}.", HumanBytes(bytes), path_));
    return absl::OkStatus();
  }

 private:
  std::string path_;
  Target target_;
};

}  // namespace

std::unique_ptr<Command> MakeBackupCommand() { return std::make_unique<BackupCommand>(); }

}  // namespace steptrace
