#include "cli/run/job_environment.h"

#include <re2/re2.h>
#include <simdjson.h>
#include <unistd.h>

#include <algorithm>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/time/time.h"
#include "trace/file.h"
#include "trace/status.h"
#include "trace/text.h"
#include "trace/vocabulary.h"

namespace steptrace {
namespace {

namespace fs = std::filesystem;

std::string Get(const Variables& variables, const std::string& name) {
  const auto found = variables.find(name);
  return found == variables.end() ? "" : found->second;
}

std::string ScriptName(const std::vector<std::string>& command) {
  for (size_t at = 0; at < command.size(); ++at) {
    if (command[at].ends_with(".py") && !command[at].starts_with('-'))
      return fs::path(command[at]).stem();
    if (at > 0 && command[at - 1] == "-m" && !command[at].starts_with("torch.")) return command[at];
  }
  return fs::path(command[0]).stem();
}

// Where the job's nodes meet, which is the same on each. Empty for a job on one node.
std::string MeetingPlace(const std::vector<std::string>& command, const Variables& variables) {
  if (std::string mpi = Get(variables, "PMIX_NAMESPACE"); !mpi.empty()) return mpi;
  simdjson::dom::parser parser;
  if (simdjson::dom::element cluster;
      parser.parse(Get(variables, "TF_CONFIG"))["cluster"].get(cluster) == simdjson::SUCCESS)
    return simdjson::minify(cluster);
  static const RE2 several(R"(--nnodes[= ](?:[2-9]|1[\d:]))");
  static const RE2 option(R"(--(?:rdzv[-_]endpoint|master[-_](?:addr|port))[= ](\S+))");
  const std::string line = absl::StrJoin(command, " ");
  std::string place;
  if (RE2::PartialMatch(line, several)) {
    re2::StringPiece rest = line;
    for (std::string value; RE2::FindAndConsume(&rest, option, &value);) place += value;
  }
  if (place.empty() && (variables.contains("RANK") || variables.contains("PET_NNODES")))
    place = Get(variables, "MASTER_ADDR") + Get(variables, "MASTER_PORT") +
            Get(variables, "PET_MASTER_ADDR") + Get(variables, "PET_RDZV_ENDPOINT");
  return place;
}

// In any of the ways in which NCCL finds one.
bool HasNcclPlugin(const Variables& variables) {
  static const RE2 setting(R"((?m)^\s*NCCL_PROFILER_PLUGIN\s*=)");
  for (const std::string& path :
       {Get(variables, "NCCL_CONF_FILE"), Get(variables, "HOME") + "/.nccl.conf",
        std::string("/etc/nccl.conf")}) {
    if (RE2::PartialMatch(ReadWholeFile(path).value_or(""), setting)) return true;
  }
  const std::vector<std::string> folders =
      absl::StrSplit(Get(variables, "LD_LIBRARY_PATH") +
                         ":/usr/local/lib:/usr/lib:/usr/lib64:/usr/lib/x86_64-linux-gnu:/usr/lib/"
                         "aarch64-linux-gnu",
                     ':');
  return variables.contains("NCCL_PROFILER_PLUGIN") ||
         std::ranges::any_of(folders, [](const std::string& folder) {
           return access((folder + "/libnccl-profiler.so").c_str(), F_OK) == 0;
         });
}

}  // namespace

std::string DefaultJobName(const std::vector<std::string>& command, const Variables& variables,
                           int64_t now_ns) {
  const std::string place = MeetingPlace(command, variables);
  return fmt::format("{}-{}", Printable(ScriptName(command).substr(0, 50)),
                     place.empty() ? absl::FormatTime("%Y%m%d-%H%M%S", absl::FromUnixNanos(now_ns),
                                                      absl::UTCTimeZone()) +
                                         "-" + Get(variables, "STEPTRACE_RUN").substr(0, 4)
                                   : fmt::format("{:06x}", Hash(place) >> 40));
}

absl::Status AddHooks(bool with_cupti, Variables& variables) {
  std::error_code ignored;
  const fs::path folder = fs::read_symlink("/proc/self/exe", ignored).parent_path();
  // As it is built, and as it is installed.
  for (const fs::path& prefix : {folder, folder.parent_path()}) {
    const fs::path python = prefix / "lib/steptrace";
    if (!fs::exists(python / "sitecustomize.py", ignored)) continue;
    std::string& path = variables["PYTHONPATH"];
    path = fmt::format("{}{}{}", python.string(), path.empty() ? "" : ":", path);
    // By the path that Python uses, because a wheel holds no links.
    const std::string probe = python / "steptrace/libsteptrace.so";
    if (!HasNcclPlugin(variables)) variables["NCCL_PROFILER_PLUGIN"] = probe;
    if (with_cupti) {
      variables["STEPTRACE_INJECTION"] = probe;
      variables.try_emplace("CUDA_INJECTION64_PATH", probe);
    }
    return absl::OkStatus();
  }
  return Error(Code::kNotFound,
               "there is no lib/steptrace in {} or above it, so only programs that use the probe "
               "themselves are traced",
               folder.string());
}

}  // namespace steptrace
