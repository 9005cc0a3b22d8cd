#include "cli/shared_flags.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "agent/formats/kernel_kinds.h"
#include "cli/units.h"
#include "trace/status.h"
#include "trace/text.h"

namespace steptrace {
namespace {

absl::StatusOr<std::string> ParseJob(const std::string& text) {
  RETURN_IF_ERROR(CheckJobName(text));
  return text;
}

absl::StatusOr<Format> ParseFormat(const std::string& text) {
  if (text == "table") return Format::kTable;
  if (text == "json") return Format::kJson;
  if (text == "csv") return Format::kCsv;
  return Error(Code::kInvalidArgument, "\"{}\" is not table, json or csv", text);
}

absl::StatusOr<std::string> ParseAddress(const std::string& text) {
  const size_t colon = text.rfind(':');
  if (colon == std::string::npos && !text.empty()) return text + ":7710";
  const int64_t port = text.empty() ? 0 : ParseInteger(text.substr(colon + 1)).value_or(0);
  if (colon > 0 && port > 0 && port < 65536 && !text.contains('/')) return text;
  return Error(Code::kInvalidArgument, "\"{}\" is not HOST:PORT, such as {}", text,
               kDefaultCollector);
}

// "7", "100-200", "100-" or "-200". An end that is left out is absent.
absl::StatusOr<std::pair<std::optional<int64_t>, std::optional<int64_t>>> ParseRange(
    const std::string& text) {
  const size_t dash = text.find('-');
  const std::string low = text.substr(0, dash);
  const std::string high = dash == std::string::npos ? low : text.substr(dash + 1);
  const std::pair range(ParseInteger(low), ParseInteger(high));
  if ((range.first || low.empty()) &&
      (range.second >= range.first.value_or(0) || (high.empty() && range.first))) {
    return range;
  }
  return Error(Code::kInvalidArgument,
               "\"{}\" is not a number, or a range from low to high such as 100-200", text);
}

absl::Status TakeRanks(const std::string& text, pb::Filter& filter) {
  constexpr int64_t kMaxRanksInRange = 1 << 20;
  ASSIGN_OR_RETURN(const auto range, ParseRange(text));
  const int64_t first = range.first.value_or(0);
  if (!range.second || *range.second >= (int64_t{1} << 31) ||
      *range.second - first >= kMaxRanksInRange) {
    return Error(Code::kInvalidArgument, "\"{}\" is not a rank or a range of ranks such as 0-7",
                 text);
  }
  for (int64_t rank = first; rank <= *range.second; ++rank)
    filter.add_ranks(static_cast<uint32_t>(rank));
  return absl::OkStatus();
}

absl::Status TakeHost(const std::string& text, pb::Filter& filter) {
  filter.add_hosts(Printable(text));
  return NonEmpty(text).status();
}

absl::Status TakeDevice(const std::string& text, pb::Filter& filter) {
  const bool prefixed =
      text.starts_with("gpu:") || text.starts_with("cuda:") || text.starts_with("tpu:");
  const absl::StatusOr<uint32_t> gpu =
      ParseCount(prefixed ? text.substr(text.find(':') + 1) : text);
  if (!gpu.ok() && text != "cpu" && text != "gpu")
    return Error(Code::kInvalidArgument, "\"{}\" is not a device such as gpu:0 or cpu", text);
  filter.add_devices(gpu.ok() ? fmt::format("{}:{}", text.starts_with("tpu:") ? "tpu" : "gpu", *gpu)
                              : text);
  return absl::OkStatus();
}

}  // namespace

absl::Status TakeAddresses(const std::string& text, std::vector<std::string>& addresses) {
  for (const std::string& item : SplitList(text)) {
    ASSIGN_OR_RETURN(std::string address,
                     ParseAddress(std::string(absl::StripAsciiWhitespace(item))));
    if (!std::ranges::contains(addresses, address)) addresses.push_back(std::move(address));
  }
  return absl::OkStatus();
}

absl::Status TakeSteps(const std::string& text, pb::Filter& filter) {
  ASSIGN_OR_RETURN(const auto range, ParseRange(text));
  if (range.first) filter.set_first_step(*range.first);
  if (range.second) filter.set_last_step(*range.second);
  return absl::OkStatus();
}

void AddCollectorFlags(Target& target, Flags& flags) {
  flags.push_back(
      {.name = "--collector",
       .value = "ADDRESS",
       .help = fmt::format("The collector, {} by default. For a cluster, some of its "
                           "collectors, with commas between them.",
                           kDefaultCollector),
       .take =
           [&target, addresses = std::vector<std::string>()](const std::string& text) mutable {
             RETURN_IF_ERROR(TakeAddresses(text, addresses));
             target.collector = absl::StrJoin(addresses, ",");
             return absl::OkStatus();
           },
       .use = Flag::kRepeated,
       .environment = "STEPTRACE_COLLECTOR",
       .rival = "--data"});
  Credentials& credentials = target.credentials;
  const auto add_file = [&](const char* name, const char* variable, const char* help,
                            std::string& path) {
    flags.push_back(
        {.name = name, .value = "FILE", .help = help, .take = Into(path), .environment = variable});
  };
  add_file("--token-file", "STEPTRACE_TOKEN_FILE", "Holds the token for the collector.",
           credentials.token_file);
  add_file("--tls-ca", "STEPTRACE_TLS_CA", "Use TLS, and trust these authorities.",
           credentials.files.authorities);
  flags.push_back(Switch("--tls", "Use TLS, and trust the system's authorities.", credentials.tls));
  flags.back().environment = "STEPTRACE_TLS";
  add_file("--client-cert", "STEPTRACE_CLIENT_CERT", "Use TLS, and show this certificate.",
           credentials.files.certificate);
  add_file("--client-key", "STEPTRACE_CLIENT_KEY", "Its key.", credentials.files.key);
}

void AddTargetFlags(Target& target, Flags& flags) {
  AddCollectorFlags(target, flags);
  flags.push_back({.name = "--data",
                   .value = "DIR",
                   .help = "Use the store in this folder directly, with no collector.",
                   .take = Into(target.data),
                   .rival = "--collector"});
}

Flag FormatFlag(Format& format) {
  return {"--format", "table|json|csv", "How to print the result. JSON and CSV have every row.",
          Into(format, ParseFormat)};
}

Flag ThreadsFlag(size_t& threads) {
  // Each holds a whole trace in memory.
  threads = std::clamp(std::thread::hardware_concurrency(), 1U, 8U);
  return {"--threads", "N",
          "How many cores to use, for as many traces or for one. By default all, up to 8.",
          Into(threads, ParsePositive)};
}

Flag LimitFlag(int table_rows, std::optional<uint32_t>& limit) {
  return {"--limit", "N",
          fmt::format("Only the top N of each list, or all for 0. A table has {} by default.",
                      table_rows),
          Into(limit, ParseCount)};
}

Flag LogRulesFlag(std::vector<std::filesystem::path>& files) {
  return {"--log-rules", "FILE", "More patterns for reading logs, tried before the built-in ones.",
          Onto(files), Flag::kRepeated};
}

Flag JobArgument(std::string& job) {
  return {"job", "JOB", "A name that `steptrace jobs` lists.", Into(job, ParseJob),
          Flag::kRequired};
}

Flag JobFlag(std::string help, std::string& job) {
  return {"--job", "NAME", std::move(help), Into(job, ParseJob)};
}

void AddReadingFlags(IdentitySources& identity, ReadOptions& read, Flags& flags) {
  identity.launcher = LauncherIdentity(ProcessEnvironment);
  flags.push_back(
      JobFlag("The job. By default, what the trace, the launcher or the folder's name says.",
              identity.flags.job));
  flags.push_back({"--rank", "N",
                   "The rank. By default, what the trace, the launcher or the path says.",
                   Into(identity.flags.rank, ParseCount)});
  flags.push_back(
      {"--host", "NAME", "The host that the traces come from.", Into(identity.flags.host)});
  flags.push_back({"--comm-pattern", "REGEX",
                   "Also count kernels whose names match as communication.",
                   [&read](const std::string& pattern) {
                     read.comm_patterns.push_back(pattern);
                     RETURN_IF_ERROR(NonEmpty(pattern).status());
                     return KernelKinds::Make(read.comm_patterns).status();
                   },
                   Flag::kRepeated});
}

Flags QueryFlags::After(Flags first) {
  const auto list = [this](absl::Status (*take)(const std::string&, pb::Filter&)) {
    return [this, take](const std::string& text) {
      for (const auto item : absl::StrSplit(text, ','))
        RETURN_IF_ERROR(take(std::string(item), filter));
      return absl::OkStatus();
    };
  };
  const auto instant = [this](void (pb::Filter::*set)(int64_t)) {
    return [this, set](const std::string& text) {
      ASSIGN_OR_RETURN(const int64_t ns, ParseInstant(text));
      (filter.*set)(ns);
      return absl::OkStatus();
    };
  };
  Flags flags = std::move(first);
  flags.insert(
      flags.end(),
      {{"--rank", "N", "Only these ranks: 3, 0-7 or 1,5.", list(TakeRanks), Flag::kRepeated},
       {"--host", "NAME", "Only the ranks on these hosts.", list(TakeHost), Flag::kRepeated},
       {"--device", "DEVICE", "Only these devices: gpu:0, cpu.", list(TakeDevice), Flag::kRepeated},
       {"--steps", "A-B", "Only these steps: 12, 100-200 or 100-.",
        [this](const std::string& text) { return TakeSteps(text, filter); }},
       {"--attempt", "N", "Only this attempt.",
        [this](const std::string& text) {
          ASSIGN_OR_RETURN(const uint32_t attempt, ParsePositive(text));
          filter.add_attempts(attempt);
          return absl::OkStatus();
        },
        Flag::kRepeated},
       {"--since", "TIME", "Only steps that end after this: 15m (ago), or RFC 3339.",
        instant(&pb::Filter::set_since_ns)},
       {"--until", "TIME", "Only steps that start before this.",
        instant(&pb::Filter::set_until_ns)},
       FormatFlag(format)});
  AddTargetFlags(target, flags);
  return flags;
}

Flags ExportFlags::After(const Flags& others) {
  Flags flags =
      query.After({JobArgument(job),
                   Switch("--align", "Match the ranks' clocks by their collectives.", align)});
  std::erase_if(flags, [](const Flag& flag) { return flag.name == "--format"; });
  flags.insert(flags.begin() + 1, others.begin(), others.end());
  return flags;
}

pb::ExportRequest ExportFlags::Request() const {
  pb::ExportRequest request;
  request.set_job(job);
  *request.mutable_filter() = query.filter;
  request.set_align(align);
  return request;
}

}  // namespace steptrace
