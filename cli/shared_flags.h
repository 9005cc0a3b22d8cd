// Flags that several commands take.
#pragma once

#include <optional>
#include <string>

#include "agent/formats/format.h"
#include "agent/identity.h"
#include "cli/connection.h"
#include "cli/flags.h"
#include "cli/record.h"
#include "steptrace/v1/query.pb.h"

namespace steptrace {

// "7", "100-200", "100-" or "-200".
absl::Status TakeSteps(const std::string& text, pb::Filter& filter);

// Adds those of a list with commas, each as HOST:PORT.
absl::Status TakeAddresses(const std::string& text, std::vector<std::string>& addresses);

// --collector, and how to get in there.
void AddCollectorFlags(Target& target, Flags& flags);
// Those, and --data.
void AddTargetFlags(Target& target, Flags& flags);
Flag FormatFlag(Format& format);
// Also sets the default.
Flag ThreadsFlag(size_t& threads);
Flag LimitFlag(int table_rows, std::optional<uint32_t>& limit);
Flag LogRulesFlag(std::vector<std::filesystem::path>& files);
Flag JobArgument(std::string& job);
Flag JobFlag(std::string help, std::string& job);

// Those of `import` and `agent`, which both read traces. Also reads the launcher's environment.
void AddReadingFlags(IdentitySources& identity, ReadOptions& read, Flags& flags);

// Where, which and how.
struct QueryFlags {
  Target target;
  pb::Filter filter;
  Format format = Format::kTable;

  // Returns `first`, and then its own.
  Flags After(Flags first);
};

// Those of `export` and `open`.
struct ExportFlags {
  std::string job;
  bool align = false;
  QueryFlags query;

  // Returns the job, `others`, and then its own.
  Flags After(const Flags& others);
  pb::ExportRequest Request() const;
};

}  // namespace steptrace
