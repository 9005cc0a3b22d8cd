// The table of patterns that logs are read with.
#pragma once

#include <re2/re2.h>
#include <re2/set.h>

#include <array>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"

namespace steptrace {

enum class Action : uint8_t {
  kProgress,
  kStep,
  kEpochSteps,
  kEpochBegin,
  kEpochEnd,
  kReading,
  kMemory,
  kDevice,
  kPlacement,
  kNet,
  kLayer,
  kPlanned,
  kIncident,
};

// The groups that have a meaning of their own. Any other named group is a reading.
enum class Group : uint8_t {
  kStep,
  kEpoch,
  kCovers,
  kOf,
  kStepS,
  kStepMs,
  kStepTime,
  kTotalS,
  kRate,
  kAllocatedGib,
  kAllocatedMib,
  kReservedGib,
  kReservedMib,
  kCapacityGib,
  kBytes,
  kRank,
  kDevice,
  kName,
  kMessage,
  kReadings,
  kEvalReadings,
  kCount,
};

// A decimal number, which may have commas between its thousands.
std::optional<double> ParseLoggedNumber(std::string_view text);

struct LogMatch {
  std::string_view Text(Group group) const { return groups[static_cast<size_t>(group)]; }
  std::optional<double> Number(Group group) const { return ParseLoggedNumber(Text(group)); }

  Action action;
  // For an incident.
  std::string_view kind;
  std::array<std::string_view, static_cast<size_t>(Group::kCount)> groups;
  // The other named groups that matched, as name and text.
  std::vector<std::pair<std::string_view, std::string_view>> others;
};

// Thread-safe.
class LogRules {
 public:
  // The files' rules come before the built-in ones. Errors name the file and line.
  static absl::StatusOr<std::shared_ptr<const LogRules>> Make(
      std::span<const std::filesystem::path> files);

  // For each action, in the order of Action, visits the first rule that matches. A rule of memory
  // is visited for each of its matches.
  void Match(std::string_view line, absl::FunctionRef<void(const LogMatch&)> visit) const;

 private:
  struct Rule {
    Action action;
    std::string kind;
    std::unique_ptr<RE2> pattern;
    // By the number of the group, with kCount for the others.
    std::vector<std::pair<Group, std::string>> groups;
  };

  LogRules();
  absl::Status AddRules(std::string_view text, const std::string& origin);
  absl::Status AddRule(const std::string& action, std::string pattern);

  std::vector<Rule> rules_;
  RE2::Set set_;
};

}  // namespace steptrace
