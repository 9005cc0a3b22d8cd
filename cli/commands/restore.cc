#include <fcntl.h>

#include "cli/commands/commands.h"
#include "cli/terminal.h"
#include "storage/backup.h"
#include "trace/status.h"

namespace steptrace {
namespace {

class RestoreCommand : public Command {
 public:
  Flags Declare() override {
    return {{"file", "FILE", "What `steptrace backup` wrote, or - for standard input.", Into(path_),
             Flag::kRequired},
            {"--data", "DIR", "The new store's folder, which must be empty or not exist.",
             Into(data_), Flag::kRequired}};
  }

  absl::Status Run() override {
    const absl::StatusOr<File> file = File::Open(path_ == "-" ? "/dev/stdin" : path_, O_RDONLY);
    RETURN_IF_ERROR(
        Within("cannot restore " + path_, file.ok() ? RestoreBackup(*file, data_) : file.status()));
    PrintParagraph(fmt::format("Restored {} to {}.", path_, data_));
    return absl::OkStatus();
  }

 private:
  std::string path_;
  std::string data_;
};

}  // namespace

std::unique_ptr<Command> MakeRestoreCommand() { return std::make_unique<RestoreCommand>(); }

}  // namespace steptrace
