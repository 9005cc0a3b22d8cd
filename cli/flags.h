// The command line, the environment and the config file, in that order of precedence.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace steptrace {

struct Flag {
  // The last is required, and takes every word after "--" as it is.
  enum Use { kOptional, kRequired, kRepeated, kRequiredAndRepeated, kRest };

  // "--rank", or "job" for a positional argument.
  std::string name;
  // What the value is, such as "DIR". Empty for a switch, which is given the value "true".
  std::string value;
  std::string help;
  // Called for each value. Its failure is reported as wrong usage.
  std::function<absl::Status(const std::string&)> take;
  Use use = kOptional;
  std::string environment;
  // Another flag that does the same job. Of the two, the one from the stronger source counts.
  std::string rival;
  // A short form, such as "-o".
  std::string letter;
};

using Flags = std::vector<Flag>;

// A `take` that stores what `parse` makes of the text.
template <typename Target, typename Parse>
auto Into(Target& target, Parse parse) {
  return [&target, parse](const std::string& text) {
    const auto value = parse(text);
    if (value.ok()) target = *value;
    return value.status();
  };
}

// These store the text as it is, which must not be empty.
absl::StatusOr<std::string> NonEmpty(const std::string& text);
template <typename Target>
auto Into(Target& target) {
  return Into(target, NonEmpty);
}
template <typename Item>
auto Onto(std::vector<Item>& list) {
  return [&list](const std::string& text) {
    if (!text.empty()) list.emplace_back(text);
    return NonEmpty(text).status();
  };
}

Flag Switch(std::string name, std::string help, bool& target);

// Lives from before its flags are declared until it has run.
class Command {
 public:
  virtual ~Command() = default;
  virtual Flags Declare() = 0;
  // kInvalidArgument means wrong usage, kOutOfRange that a threshold was crossed, and
  // kDeadlineExceeded that a part of a cluster did not answer.
  virtual absl::Status Run() = 0;
};

struct CommandEntry {
  std::string name;
  // Empty for one that is not listed.
  std::string help;
  std::unique_ptr<Command> command;
};

// Parses, runs the command that is named, reports any failure, and returns the exit code.
int RunCommandLine(std::span<const CommandEntry> commands, int argc, const char* const* argv);

}  // namespace steptrace
