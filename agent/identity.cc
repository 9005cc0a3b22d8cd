#include "agent/identity.h"

#include <fmt/core.h>
#include <re2/re2.h>
#include <simdjson.h>

#include <cstdlib>

#include "trace/text.h"

namespace steptrace {
namespace {

namespace fs = std::filesystem;

// The chief comes before the workers. Parameter servers and evaluators are not ranks.
std::optional<uint32_t> TensorFlowRank(const std::string& config) {
  simdjson::dom::parser parser;
  const auto document = parser.parse(config);
  std::string_view type;
  simdjson::dom::element index;
  if (document["task"]["type"].get(type) != simdjson::SUCCESS ||
      document["task"]["index"].get(index) != simdjson::SUCCESS) {
    return std::nullopt;
  }
  const std::optional<uint32_t> rank = ParseRank(Unquoted(simdjson::minify(index)));
  if (!rank || (type != "chief" && type != "worker")) return std::nullopt;
  return *rank + (type == "worker" && document["cluster"]["chief"].error() == simdjson::SUCCESS);
}

// A folder for one rank, host or step is a part of a job, and not its name.
bool IsPartOfJob(const fs::path& folder) {
  static const RE2 part(
      R"((?i)(?:rank|worker|gpu|node|host|step|iter|iteration|epoch)[-_ ]?\d+(?:[-_]\d+)*)");
  return RE2::FullMatch(folder.string(), part);
}

// TensorFlow and JAX write each profile into <logdir>/plugins/profile/<time>.
fs::path LogDirOf(const fs::path& folder) {
  for (fs::path at = folder; at.has_relative_path(); at = at.parent_path()) {
    if (at.filename() == "profile" && at.parent_path().filename() == "plugins")
      return at.parent_path().parent_path();
  }
  return folder;
}

std::string JobOfPath(fs::path root, const fs::path& file) {
  const fs::path home = LogDirOf(file.parent_path());
  if (home.native().size() < root.native().size()) root = home;
  fs::path name;
  for (const fs::path& folder : home.lexically_relative(root)) {
    if (folder != "." && !IsPartOfJob(folder)) name /= folder;
  }
  for (; name.empty() && root.has_relative_path(); root = root.parent_path()) {
    if (!IsPartOfJob(root.filename())) name = root.filename();
  }
  const std::string job = Printable(name.string().substr(0, 190));
  return CheckJobName(job).ok() ? job : "unnamed";
}

// From the file's name, else from the nearest folder that is part of the job.
std::optional<uint32_t> RankOfPath(const fs::path& file) {
  static const RE2 rank(R"((?i)(?:^|[^a-z])rank[-_ ]?(\d{1,7})(?:\D|$))");
  // Longer names, such as worker3_4711, are a host and a process id.
  static const RE2 worker(R"((?i)^worker[-_]?(\d{1,7})(?:$|\.|[-_]\D))");
  fs::path path = file;
  do {
    uint32_t number = 0;
    const std::string name = path.filename().string();
    if (RE2::PartialMatch(name, rank, &number) || RE2::PartialMatch(name, worker, &number)) {
      return number;
    }
    path = path.parent_path();
  } while (IsPartOfJob(path.filename()));
  return std::nullopt;
}

// PyTorch names its files <host>_<pid>.<time>.pt.trace.json, unless given a worker name.
std::string HostOfPath(const fs::path& file, const std::string& process) {
  static const RE2 name(R"((.+)_(\d+)\.\d+\.pt\.trace\.json(?:\.gz|\.zst)?)");
  std::string host;
  std::string pid;
  const bool found = RE2::FullMatch(file.filename().string(), name, &host, &pid) && pid == process;
  return found ? Printable(host) : "";
}

// TensorFlow's ProfilerHook writes timeline-<step>.json.
std::optional<int64_t> StepOfPath(const fs::path& file) {
  static const RE2 step(
      R"((?i)(?:(?:^|[^a-z])(?:step|iter|iteration)[-_]?|^timeline-)(\d{1,15})(?:\D|$))");
  int64_t number = 0;
  if (!RE2::PartialMatch(file.filename().string(), step, &number)) return std::nullopt;
  return number;
}

}  // namespace

std::optional<uint32_t> ParseRank(std::string_view text) {
  const std::optional<int64_t> number = ParseInteger(text);
  if (!number || *number < 0 || *number >= (int64_t{1} << 31)) return std::nullopt;
  return static_cast<uint32_t>(*number);
}

std::string ProcessEnvironment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

Identity LauncherIdentity(const Environment& environment) {
  Identity identity = {.rank = TensorFlowRank(environment("TF_CONFIG"))};
  for (const auto& [rank, size] : {std::pair{"RANK", "WORLD_SIZE"},
                                   {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
                                   {"SLURM_PROCID", "SLURM_NTASKS"}}) {
    // A lone task, such as a shell on a node, says nothing of the traces that it reads.
    if (!ParseRank(environment(rank)) || environment(size) == "1") continue;
    identity.rank = ParseRank(environment(rank));
    identity.world_size = ParseRank(environment(size));
    break;
  }
  for (const char* count : {"TORCHELASTIC_RESTART_COUNT", "SLURM_RESTART_COUNT"})
    identity.restarts += std::min(ParseRank(environment(count)).value_or(0), 1U << 20);
  if (const std::string id = environment("SLURM_JOB_ID"); !id.empty()) {
    identity.job = "slurm-" + id;
  } else if (const std::string run = environment("TORCHELASTIC_RUN_ID"); run != "none") {
    identity.job = run;
  }
  return identity;
}

void Identify(const IdentitySources& sources, const fs::path& root, const fs::path& file,
              CaptureDraft& draft) {
  const fs::path whole = fs::absolute(file).lexically_normal();
  for (const std::string& job :
       {sources.flags.job, draft.job, sources.launcher.job,
        JobOfPath((fs::absolute(root) / "").lexically_normal().parent_path(), whole)}) {
    draft.job = job;
    if (CheckJobName(job).ok()) break;
  }

  pb::Capture& capture = draft.capture;
  const bool ranked = capture.rank_source() == pb::RANK_SOURCE_TRACE;
  for (const auto& [source, rank] :
       {std::pair{pb::RANK_SOURCE_FLAG, sources.flags.rank},
        {pb::RANK_SOURCE_TRACE, ranked ? std::optional(capture.rank()) : std::nullopt},
        {pb::RANK_SOURCE_LAUNCHER, sources.launcher.rank},
        {pb::RANK_SOURCE_PATH, RankOfPath(whole)}}) {
    if (!rank) continue;
    capture.set_rank(*rank);
    capture.set_rank_source(source);
    break;
  }

  for (const std::string& host : {sources.flags.host, capture.host(),
                                  HostOfPath(whole, capture.process()), sources.default_host}) {
    capture.set_host(Printable(host));
    if (!host.empty()) break;
  }
  // With no process id to go by, the files of one folder are taken for one process.
  if (capture.process().empty()) {
    capture.set_process(ValidUtf8(whole.parent_path().filename().string()));
  }
  capture.set_origin(Hash(whole.parent_path().native()));
  draft.details.set_path(ValidUtf8(whole.string()));
  if (!draft.step_number) draft.step_number = StepOfPath(whole);
}

std::vector<pb::Batch> IdentifyAndEncode(const IdentitySources& sources, const fs::path& root,
                                         const fs::path& file, std::vector<CaptureDraft> drafts,
                                         size_t threads) {
  std::vector<pb::Batch> batches;
  for (CaptureDraft& draft : drafts) {
    Identify(sources, root, file, draft);
    for (pb::Batch& batch : EncodeCapture(std::move(draft), {.threads = threads}))
      batches.push_back(std::move(batch));
  }
  return batches;
}

}  // namespace steptrace
