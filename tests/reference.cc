// Prints docs/reference.md, from the commands' own flags and from a page of /metrics.
#include <fmt/ranges.h>

#include <map>

#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "cli/commands/commands.h"
#include "collector/exposition.h"

namespace steptrace {
namespace {

// A flag that this many commands have, in the same words, is described once.
constexpr int kShared = 5;

std::string Row(const Flag& flag) {
  std::string name = flag.name.starts_with('-') ? flag.name : "";
  if (!flag.letter.empty()) name = flag.letter + ", " + name;
  name += (name.empty() || flag.value.empty() ? "" : " ") + flag.value;
  const bool required = flag.use == Flag::kRequired && flag.name.starts_with('-');
  const std::string row =
      fmt::format("`{}` @ {}{}{}", name, flag.help, required ? " Required." : "",
                  flag.environment.empty() ? "" : fmt::format(" Also `${}`.", flag.environment));
  return "| " + absl::StrReplaceAll(row, {{"|", "\\|"}, {" @ ", " | "}}) + " |\n";
}

void PrintCommands() {
  constexpr std::string_view kHeading = "\n| Flag | |\n|---|---|\n";
  std::vector<CommandEntry> commands;
  ListCommands(commands);
  std::map<std::string, int> uses;
  for (const CommandEntry& entry : commands) {
    for (const Flag& flag : entry.command->Declare()) uses[Row(flag)] += flag.name.starts_with('-');
  }
  std::vector<std::string> shared_rows;
  fmt::print("## Commands\n");
  for (const CommandEntry& entry : commands) {
    if (entry.help.empty()) continue;
    std::string usage = entry.name;
    std::string rows;
    std::vector<std::string> shared;
    for (const Flag& flag : entry.command->Declare()) {
      if (!flag.name.starts_with('-')) {
        usage += flag.use == Flag::kOptional ? " [" + flag.value + "]" : " " + flag.value;
        if (flag.name == "job" && flag.use == Flag::kRequired) continue;
      }
      if (uses[Row(flag)] < kShared) {
        rows += Row(flag);
        continue;
      }
      shared.push_back(flag.name);
      if (!std::ranges::contains(shared_rows, Row(flag))) shared_rows.push_back(Row(flag));
    }
    fmt::print("\n### `{}`\n\n{}", usage, entry.help);
    if (!shared.empty())
      fmt::print(" [Shared flags](#shared-flags): `{}`.", fmt::join(shared, " "));
    fmt::print("\n{}{}", rows.empty() ? "" : kHeading, rows);
  }
  fmt::print(
      "\n### Shared flags\n\nEvery command also takes [`--config "
      "FILE`](usage.md#config-file).\n{}{}",
      kHeading, fmt::join(shared_rows, ""));
}

// Something of everything. The tests compare its metrics with those of real collectors.
MetricsInput Sample() {
  MetricsInput input = {.max_bytes = 1, .max_series = SIZE_MAX};
  RankFigures& rank = input.ranks.emplace_back(RankFigures{.job = "job", .lateness = 0});
  RollingFigures& figures = rank.figures;
  figures.duration = figures.period = RollingFigures::Spread();
  figures.loss = figures.input_share = 0;
  figures.last_step = figures.last_step_end_ns = 0;
  figures.throughput = {{"tokens", 0}};
  figures.phases = {{"forward", 0}};
  RollingFigures::Device& device = figures.devices[0];
  device.shares = RollingFigures::Shares{.streams = {{"7", 0}}};
  device.peak_allocated_bytes = device.capacity_bytes = 0;
  device.sm_clock_mhz = 0;
  device.sampled_steps = 1;
  input.incidents["job"] = {1};
  input.agents.emplace_back().set_arrival_ns(NowNs());
  input.agents[0].add_ranks()->set_job("job");
  input.members.resize(2);
  input.members[0].set_partition_count(1);
  pb::Member::Partition& partition = *input.members[0].add_partitions();
  partition.mutable_holding();
  partition.set_lag_ns(0);
  return input;
}

void PrintMetrics() {
  fmt::print(
      "\n## Metrics\n\n[Metrics](metrics.md) says what they cover, and for how long they stay.\n\n"
      "| Metric | Type | Labels | Is |\n|---|---|---|---|\n");
  const std::vector<std::string> lines = absl::StrSplit(Expose(Sample()), absl::ByAnyChar("\n"));
  for (size_t at = 0; at < lines.size(); ++at) {
    if (!lines[at].starts_with("# HELP")) continue;
    const std::vector<std::string> help = absl::StrSplit(lines[at], absl::MaxSplits(' ', 3));
    const std::string type = lines[at + 1].substr(lines[at + 1].rfind(' ') + 1);
    // A summary's quantiles follow its count and its sum.
    const std::vector<std::string> parts =
        absl::StrSplit(lines[at + (type == "summary" ? 4 : 2)], absl::ByAnyChar("{,"));
    std::vector<std::string> labels;
    for (const std::string& part : std::span(parts).subspan(1))
      labels.push_back('`' + part.substr(0, part.find('=')) + '`');
    fmt::print("| `{}` | {} | {} | {} |\n", help[2], type, fmt::join(labels, ", "), help[3]);
  }
}

}  // namespace
}  // namespace steptrace

int main() {
  fmt::print(
      "# Reference\n\n`./dev reference` writes this page from the code. [Usage](usage.md) explains "
      "how the commands fit together.\n\n");
  steptrace::PrintCommands();
  steptrace::PrintMetrics();
}
