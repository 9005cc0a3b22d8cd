// What the commands that print one report of one job have in common.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "cli/flags.h"
#include "cli/query_client.h"
#include "cli/shared_flags.h"
#include "trace/status.h"

namespace steptrace {

struct ReportStyle {
  std::string job;
  Format format;
  // The rows that a list may have.
  int limit;
  bool filtered = false;
  // What another command needs to ask the same store. Absent if the store will be gone.
  std::optional<std::string> target_flags;

  // How many of `rows` to print.
  int Shown(int rows) const { return limit == 0 ? rows : std::min(rows, limit); }
  // Under a table: says if rows were left out, and if the job is simulated.
  void PrintFooter(int rows, bool simulated) const;
};

// Without a limit, a table has `table_rows` and other formats have all.
inline ReportStyle StyleOf(const std::string& job, const QueryFlags& flags,
                           std::optional<uint32_t> limit, uint32_t table_rows) {
  return {job, flags.format,
          static_cast<int>(limit.value_or(flags.format == Format::kTable ? table_rows : 0)),
          flags.filter.ByteSizeLong() > 0, flags.target.Flag()};
}

// Asks for the report and has `print` show it. A table has `table_rows` by default.
template <typename Response>
class ReportCommand : public Command {
 public:
  using Printer = void (*)(const Response&, const ReportStyle&);

  ReportCommand(Printer print, int table_rows) : print_(print), table_rows_(table_rows) {}

  Flags Declare() override {
    Flags flags = {JobArgument(job_)};
    if (table_rows_ > 0) flags.push_back(LimitFlag(table_rows_, limit_));
    return flags_.After(std::move(flags));
  }

  absl::Status Run() override {
    pb::ReportRequest request;
    request.set_job(job_);
    *request.mutable_filter() = flags_.filter;
    Response response;
    RETURN_IF_ERROR(Ask(flags_.target, request, response));
    print_(response, StyleOf(job_, flags_, limit_, table_rows_));
    return absl::OkStatus();
  }

 private:
  const Printer print_;
  const int table_rows_;
  std::string job_;
  std::optional<uint32_t> limit_;
  QueryFlags flags_;
};

}  // namespace steptrace
