#include "agent/logs/log_rules.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <sstream>

#include "absl/container/inlined_vector.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "trace/file.h"
#include "trace/status.h"
#include "trace/text.h"

namespace steptrace {
namespace {

constexpr std::string_view kBuiltInRules =
#include "built_in_rules.inc"
    ;

// In the order of Action, and then the kinds of incident.
constexpr auto kActionNames = std::to_array<std::string_view>(
    {"progress", "step", "epoch_steps", "epoch_begin", "epoch_end", "reading", "memory", "device",
     "placement", "net", "layer", "planned", "error", "out_of_memory", "collective_timeout"});

// In the order of Group.
constexpr auto kGroupNames = std::to_array<std::string_view>(
    {"step",          "epoch",        "covers",       "of",           "step_s",
     "step_ms",       "step_time",    "total_s",      "rate",         "allocated_gib",
     "allocated_mib", "reserved_gib", "reserved_mib", "capacity_gib", "bytes",
     "rank",          "device",       "name",         "message",      "readings",
     "eval_readings"});
static_assert(kGroupNames.size() == static_cast<size_t>(Group::kCount));

// The groups, of which it needs one, without which a rule would do nothing.
std::vector<std::string> NeededGroups(Action action) {
  switch (action) {
    case Action::kProgress:
      return {"step"};
    case Action::kEpochSteps:
      return {"covers"};
    case Action::kMemory:
      return {"allocated_gib", "allocated_mib", "reserved_gib", "reserved_mib"};
    case Action::kDevice:
      return {"name", "capacity_gib"};
    case Action::kPlacement:
      return {"device"};
    case Action::kLayer:
      return {"name"};
    case Action::kPlanned:
      return {"bytes"};
    default:
      return {};
  }
}

// Bytes, because a log need not be valid UTF-8, and because that makes smaller automata.
RE2::Options PatternOptions() {
  RE2::Options options(RE2::Latin1);
  options.set_log_errors(false);
  options.set_max_mem(64 << 20);
  return options;
}

}  // namespace

std::optional<double> ParseLoggedNumber(std::string_view text) {
  std::string bare;
  if (text.contains(',')) {
    std::ranges::remove_copy(text, std::back_inserter(bare), ',');
    text = bare;
  }
  if (text.starts_with('+')) text.remove_prefix(1);
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (text.empty() || error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

LogRules::LogRules() : set_(PatternOptions(), RE2::UNANCHORED) {}

absl::StatusOr<std::shared_ptr<const LogRules>> LogRules::Make(
    std::span<const std::filesystem::path> files) {
  std::shared_ptr<LogRules> rules(new LogRules());
  for (const std::filesystem::path& file : files) {
    ASSIGN_OR_RETURN(const std::string text, ReadWholeFile(file));
    RETURN_IF_ERROR(rules->AddRules(text, file.string()));
  }
  RETURN_IF_ERROR(rules->AddRules(kBuiltInRules, "the built-in rules"));
  if (!rules->set_.Compile())
    return absl::InvalidArgumentError("the log rules are too large to compile");
  return rules;
}

absl::Status LogRules::AddRules(std::string_view text, const std::string& origin) {
  std::istringstream lines{std::string(WithoutByteOrderMark(text))};
  std::string line;
  for (int number = 1; std::getline(lines, line); ++number) {
    absl::StripAsciiWhitespace(&line);
    if (line.empty() || line[0] == '#') continue;
    const size_t gap = std::min(line.find_first_of(" \t"), line.size());
    RETURN_IF_ERROR(Within(fmt::format("{}, line {}", origin, number),
                           AddRule(line.substr(0, gap), line.substr(gap))));
  }
  return absl::OkStatus();
}

absl::Status LogRules::AddRule(const std::string& action, std::string pattern) {
  absl::StripLeadingAsciiWhitespace(&pattern);
  const auto known = std::ranges::find(kActionNames, action) - kActionNames.begin();
  if (known == std::ssize(kActionNames) || pattern.empty()) {
    return Error(Code::kInvalidArgument,
                 "\"{}\" is not an action followed by a pattern. The actions are: {}", action,
                 fmt::join(kActionNames, ", "));
  }
  // No byte has two ways on, which lets RE2 find the groups in one pass.
  absl::StrReplaceAll({{"NUMBER", R"([-+]?(?:\d+(?:\.\d*)?(?:[eE][-+]?\d+)?|[nN][aA][nN]|inf))"}},
                      &pattern);
  Rule rule = {std::min(static_cast<Action>(known), Action::kIncident), action};
  rule.pattern = std::make_unique<RE2>(pattern, PatternOptions());
  if (!rule.pattern->ok()) return Error(Code::kInvalidArgument, "{}", rule.pattern->error());
  const std::vector<std::string> needed = NeededGroups(rule.action);
  if (!needed.empty() && std::ranges::none_of(needed, [&](const std::string& name) {
        return rule.pattern->NamedCapturingGroups().contains(name);
      })) {
    return Error(Code::kInvalidArgument, "a {} rule needs a group named {}", action,
                 fmt::join(needed, " or "));
  }
  rule.groups.resize(rule.pattern->NumberOfCapturingGroups() + 1, {Group::kCount, ""});
  for (const auto& [name, number] : rule.pattern->NamedCapturingGroups()) {
    rule.groups[number] = {
        static_cast<Group>(std::ranges::find(kGroupNames, name) - kGroupNames.begin()), name};
  }
  set_.Add(pattern, nullptr);
  rules_.push_back(std::move(rule));
  return absl::OkStatus();
}

void LogRules::Match(std::string_view line, absl::FunctionRef<void(const LogMatch&)> visit) const {
  const re2::StringPiece text(line.data(), line.size());
  // Asking which rules match costs more than asking whether any does. Lines that match come in
  // runs.
  thread_local std::vector<int> matching;
  if (matching.empty() && !set_.Match(text, nullptr)) return;

  set_.Match(text, &matching);
  std::ranges::sort(matching, {},
                    [this](int rule) { return std::pair(rules_[rule].action, rule); });
  std::optional<Action> done;
  for (const int index : matching) {
    const Rule& rule = rules_[index];
    if (std::exchange(done, rule.action) == rule.action) continue;
    absl::InlinedVector<re2::StringPiece, 8> pieces(rule.groups.size());
    for (size_t from = 0; from < line.size() &&
                          rule.pattern->Match(text, from, line.size(), RE2::UNANCHORED,
                                              pieces.data(), static_cast<int>(pieces.size()));) {
      LogMatch match = {rule.action, rule.kind};
      for (size_t at = 1; at < pieces.size(); ++at) {
        const auto& [group, name] = rule.groups[at];
        const std::string_view piece(pieces[at].data(), pieces[at].size());
        if (piece.empty() || name.empty()) continue;
        if (group == Group::kCount) {
          match.others.emplace_back(name, piece);
        } else {
          match.groups[static_cast<size_t>(group)] = piece;
        }
      }
      visit(match);
      // Ranks that write at once can run their lines together.
      from = rule.action == Action::kMemory
                 ? std::max<size_t>(from + 1, pieces[0].data() + pieces[0].size() - line.data())
                 : line.size();
    }
  }
}

}  // namespace steptrace
