#include "cli/completion.h"

#include <fmt/ranges.h>

#include "absl/strings/str_replace.h"
#include "cli/terminal.h"
#include "trace/status.h"

namespace steptrace {
namespace {

// Jobs' names come from a collector, so they are quoted and never expanded.
constexpr std::string_view kBash = R"bash(_steptrace() {{
  local word=${{COMP_WORDS[COMP_CWORD]}} before=${{COMP_WORDS[COMP_CWORD - 1]}}
  local choices='' flags='' takes_job='' each job
  local -a where
  where=()
  COMPREPLY=()
  if ((COMP_CWORD == 1)); then
    choices='{commands}'
  else
    [[ " ${{COMP_WORDS[*]:0:$COMP_CWORD}} " == *' -- '* ]] && return
    case ${{COMP_WORDS[1]}} in
{cases}    esac
    [[ -z $choices && $word == -* ]] && choices=$flags
  fi
  if [[ -n $choices ]]; then
    for each in $choices; do
      [[ $each == "$word"* ]] && COMPREPLY+=("$each")
    done
  elif [[ -n $takes_job ]]; then
    for ((each = 3; each < COMP_CWORD; each++)); do
      case ${{COMP_WORDS[each - 1]}} in
        --data | --collector | --config) where+=("${{COMP_WORDS[each - 1]}}" "${{COMP_WORDS[each]}}") ;;
      esac
    done
    while IFS= read -r job; do
      [[ $job == "$word"* ]] && COMPREPLY+=("$(printf %q "$job")")
    done < <(timeout 2 steptrace jobs --names "${{where[@]}}" 2>/dev/null)
  fi
}}
complete -o default -F _steptrace steptrace
)bash";

std::string CaseOf(const CommandEntry& entry) {
  std::string names = "--config --help";
  std::string with_value = "--config";
  std::string choices;
  std::string positional = ":";
  for (const Flag& flag : entry.command->Declare()) {
    // A value such as "table|json|csv" lists its choices.
    const std::string listed =
        !flag.value.contains('|') ? "" : absl::StrReplaceAll(flag.value, {{"|", " "}});
    const std::string spellings = flag.letter.empty() ? flag.name : flag.name + " | " + flag.letter;
    if (!flag.name.starts_with('-')) {
      if (flag.value.starts_with("JOB")) positional = "takes_job=yes";
      if (!listed.empty()) positional = fmt::format("choices='{}'", listed);
      continue;
    }
    names += ' ' + flag.name;
    if (!listed.empty()) {
      choices += fmt::format("          {}) choices='{}' ;;\n", spellings, listed);
    } else if (!flag.value.empty()) {
      with_value += " | " + spellings;
    }
  }
  return fmt::format(
      "      {})\n        flags='{}'\n        case $before in\n{}          {}) return ;;\n         "
      " *) {} ;;\n        esac\n        ;;\n",
      entry.name, names, choices, with_value, positional);
}

class CompletionCommand : public Command {
 public:
  explicit CompletionCommand(const std::vector<CommandEntry>& commands) : commands_(commands) {}

  Flags Declare() override {
    return {{"shell", "bash|zsh", "Try it with: source <(steptrace completion bash)", Into(shell_),
             Flag::kRequired}};
  }

  absl::Status Run() override {
    if (shell_ != "bash" && shell_ != "zsh")
      return Error(Code::kInvalidArgument, "\"{}\" is not bash or zsh", shell_);
    std::vector<std::string> names;
    std::string cases;
    for (const CommandEntry& entry : commands_) {
      if (entry.help.empty()) continue;
      names.push_back(entry.name);
      cases += CaseOf(entry);
    }
    if (shell_ == "zsh") Print("autoload -U +X bashcompinit && bashcompinit\n");
    Print(
        fmt::format(kBash, fmt::arg("commands", fmt::join(names, " ")), fmt::arg("cases", cases)));
    return absl::OkStatus();
  }

 private:
  const std::vector<CommandEntry>& commands_;
  std::string shell_;
};

}  // namespace

std::unique_ptr<Command> MakeCompletionCommand(const std::vector<CommandEntry>& commands) {
  return std::make_unique<CompletionCommand>(commands);
}

}  // namespace steptrace
