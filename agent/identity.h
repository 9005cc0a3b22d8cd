// Works out whose trace a file is.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "trace/capture_encoder.h"

namespace steptrace {

// What some source says of a process. Any part may be missing.
struct Identity {
  std::string job;
  std::optional<uint32_t> rank;
  std::string host;
  // Only a launcher gives these.
  std::optional<uint32_t> world_size;
  uint32_t restarts = 0;
};

// Gives a variable's value, or an empty string.
using Environment = std::function<std::string(const char* name)>;
std::string ProcessEnvironment(const char* name);

// A number that can be a rank.
std::optional<uint32_t> ParseRank(std::string_view text);

// What torchrun, Open MPI, Slurm or TF_CONFIG say.
Identity LauncherIdentity(const Environment& environment);

struct IdentitySources {
  Identity flags;
  Identity launcher;
  // The host when nothing else names one.
  std::string default_host;
};

// Settles the draft's job, rank and host: from the flags, else the trace, else the launcher, else
// the path. Also takes a step number from the file's name. `root` is the folder in which the file
// was found, at any depth.
void Identify(const IdentitySources& sources, const std::filesystem::path& root,
              const std::filesystem::path& file, CaptureDraft& draft);

// Identifies each draft, and encodes them all.
std::vector<pb::Batch> IdentifyAndEncode(const IdentitySources& sources,
                                         const std::filesystem::path& root,
                                         const std::filesystem::path& file,
                                         std::vector<CaptureDraft> drafts, size_t threads = 1);

}  // namespace steptrace
