#include "cli/follow.h"

#include <thread>

#include "cli/query_client.h"
#include "cli/step_output.h"
#include "cli/terminal.h"
#include "trace/status.h"

namespace steptrace {

absl::Status FollowSteps(const QueryFlags& flags, pb::StepsRequest request) {
  request.set_follow(true);
  StepPrinter printer(flags.format, request.job(), RecordPrinter::kEndless);
  GrowingStepTable table;
  for (absl::Status last;; std::this_thread::sleep_for(std::chrono::milliseconds(250))) {
    std::vector<pb::StepRow> rows;
    pb::Cursor cursor;
    absl::Status status = Ask(
        flags.target, request, [&](pb::StepRow& row) { rows.push_back(std::move(row)); }, &cursor);
    if (!status.ok()) {
      const bool passing = absl::IsNotFound(status) ||
                           ((absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status)) &&
                            request.has_after());
      if (!passing) return status;
      if (std::exchange(last, status).code() != status.code())
        Tell("waiting", absl::IsNotFound(status)
                            ? fmt::format("there is no job named \"{}\" yet", request.job())
                            : Message(status));
      // All of a job that starts later is new.
      request.mutable_after();
      continue;
    }
    last = status;
    *request.mutable_after() = std::move(cursor);
    if (flags.format == Format::kTable) {
      table.Print(std::move(rows));
    } else {
      for (const pb::StepRow& row : rows) printer.Print(row);
    }
    if (std::fflush(stdout) != 0) return SystemError("cannot write the output");
  }
}

}  // namespace steptrace
