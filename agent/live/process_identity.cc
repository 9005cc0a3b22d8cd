#include "agent/live/process_identity.h"

#include <re2/re2.h>

#include "absl/strings/str_split.h"
#include "trace/text.h"

namespace steptrace {

void AddTag(std::string_view key, std::string_view value, pb::CaptureDetails& details) {
  if (!key.empty())
    (*details.mutable_tags())[Printable(key.substr(0, 100))] = Printable(value.substr(0, 1000));
}

ProcessDescription IdentifyProcess(const Environment& environment, const std::string& default_job) {
  Identity launcher = LauncherIdentity(environment);
  const std::string run_job = environment("STEPTRACE_DEFAULT_JOB");
  // torchrun makes one up for a job on one node, and the name that `run` gives says more.
  static const RE2 made_up("[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}");
  if (!run_job.empty() && RE2::FullMatch(launcher.job, made_up)) launcher.job.clear();
  ProcessDescription description = {.rank = launcher.rank, .restarts = launcher.restarts};
  for (const std::string& job :
       {environment("STEPTRACE_JOB"), launcher.job, run_job, default_job, std::string("unnamed")}) {
    description.job = job;
    if (CheckJobName(job).ok()) break;
  }
  // A launcher counts all of a job's processes, and a program may start several small groups.
  const std::optional<uint32_t> own_rank = ParseRank(environment("rank"));
  const std::optional<uint32_t> own_size = ParseRank(environment("world_size"));
  if (own_rank && own_size >= launcher.world_size) {
    description.rank = own_rank;
    launcher.world_size = own_size;
  }
  description.one_in = ParseRank(environment("STEPTRACE_SAMPLE")).value_or(1);
  if (launcher.world_size) description.details.set_world_size(*launcher.world_size);
  const std::vector<std::string> tags = absl::StrSplit(environment("STEPTRACE_TAGS"), '\n');
  for (const std::string_view tag : tags) {
    if (const size_t equals = tag.find('='); equals != std::string::npos)
      AddTag(tag.substr(0, equals), tag.substr(equals + 1), description.details);
  }
  return description;
}

}  // namespace steptrace
