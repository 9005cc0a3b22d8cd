#include "cli/flags.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdio>
#include <map>
#include <sstream>

#include "agent/identity.h"
#include "cli/caveats_output.h"
#include "cli/terminal.h"
#include "trace/file.h"
#include "trace/nearest.h"
#include "trace/status.h"
#include "trace/text.h"

namespace steptrace {
namespace {

constexpr int kFailed = 1;
constexpr int kWrongUsage = 2;
constexpr int kThresholdCrossed = 3;
constexpr int kPartMissing = 4;

struct Declared {
  const CommandEntry* entry;
  CLI::App* app;
  Flags flags;
  std::vector<std::string> rest;
};

// The values of some flags, by name.
using Source = std::map<std::string, std::vector<std::string>>;

bool Repeats(const Flag& flag) {
  return flag.use != Flag::kOptional && flag.use != Flag::kRequired;
}
bool IsRequired(const Flag& flag) {
  return flag.use != Flag::kOptional && flag.use != Flag::kRepeated;
}

bool IsChosen(const Declared& command) { return command.app->parsed(); }

bool Has(const Flags& flags, const std::string& name) {
  return std::ranges::contains(flags, name, &Flag::name);
}

// CLI11 only splits the words. It would let a config file beat the environment.
void AddTo(CLI::App& app, const Flag& flag) {
  std::string help = flag.help;
  if (IsRequired(flag) && flag.name.starts_with('-')) help += " Required.";
  if (!flag.environment.empty()) help += fmt::format(" Also ${}.", flag.environment);
  if (flag.value.empty()) {
    app.add_flag(flag.name, std::as_const(help));
    return;
  }
  CLI::Option* option =
      app.add_option(flag.letter.empty() ? flag.name : flag.letter + "," + flag.name,
                     CLI::callback_t(), help)
          ->type_name(flag.value);
  if (!Repeats(flag)) return;
  option->take_all();
  if (!flag.name.starts_with('-'))
    option->expected(1, CLI::detail::expected_max_vector_size)->allow_extra_args();
}

// Keys outside any section go to every command that has such a flag.
absl::StatusOr<Source> ReadConfig(const std::string& path, std::span<const Declared> commands,
                                  const Declared& chosen) {
  ASSIGN_OR_RETURN(const std::string text, ReadWholeFile(path));
  std::istringstream stream(WithUnixLineEnds(WithoutByteOrderMark(text)));
  Source general;
  Source specific;
  std::vector<CLI::ConfigItem> items;
  try {
    items = CLI::ConfigTOML().from_config(stream);
  } catch (const std::exception& error) {
    return Error(Code::kInvalidArgument, "{} is not TOML: {}", path, error.what());
  }
  for (const CLI::ConfigItem& item : items) {
    // These mark where sections open and close.
    if (item.name == "++" || item.name == "--") continue;
    std::string name = "--" + item.name;
    std::ranges::replace(name, '_', '-');
    const auto takes_it = [&](const Declared& command) {
      return (item.parents.empty() || item.parents == std::vector{command.entry->name}) &&
             Has(command.flags, name);
    };
    if (std::ranges::none_of(commands, takes_it)) {
      // The file may have been named by mistake, and hold tokens.
      const std::string key = item.fullname();
      const bool may_show = key.size() < 16 || (key.size() < 30 && key.find('.') < 10 &&
                                                key.find_first_of("0123456789 ") == key.npos);
      return Error(Code::kInvalidArgument,
                   "{}: {} is not a setting. Write `flag = value`, under `[command]` if it is "
                   "for one command",
                   path, may_show ? '"' + key + '"' : "a long key or line");
    }
    // The formats of an export are not those of the other commands.
    if (!takes_it(chosen) ||
        (item.parents.empty() && name == "--format" && chosen.entry->name == "export"))
      continue;
    std::vector<std::string>& values = (item.parents.empty() ? general : specific)[name];
    values.append_range(item.inputs);
  }
  specific.merge(general);
  return specific;
}

absl::Status TakeValues(const Flag& flag, std::span<const std::pair<std::string, Source>> sources) {
  for (const auto& [origin, source] : sources) {
    const auto found = source.find(flag.name);
    if (found == source.end()) {
      if (source.contains(flag.rival)) break;
      continue;
    }
    const std::string where =
        origin.empty() ? flag.name : fmt::format("{} (from {})", flag.name, origin);
    if (source.contains(flag.rival)) {
      return Error(Code::kInvalidArgument, "{} and {} cannot be used together", where, flag.rival);
    }
    if (found->second.size() > 1 && !Repeats(flag) && !flag.value.empty()) {
      return Error(Code::kInvalidArgument, "{} takes one value, and was given {}", where,
                   found->second.size());
    }
    for (const std::string& value : found->second) {
      const absl::Status status = flag.take(value);
      if (!status.ok()) return Error(Code::kInvalidArgument, "{}: {}", where, Message(status));
    }
    return absl::OkStatus();
  }
  if (!IsRequired(flag)) return absl::OkStatus();
  return Error(Code::kInvalidArgument, "{} is required",
               flag.name.starts_with('-') ? flag.name + " " + flag.value : flag.value);
}

absl::Status Run(std::span<const Declared> commands, const Declared& chosen,
                 const std::string& config) {
  std::vector<std::pair<std::string, Source>> sources = {{"", {}}, {"the environment", {}}};
  for (const Flag& flag : chosen.flags) {
    const CLI::Option* option = chosen.app->get_option(flag.name);
    if (option->count() > 0) sources[0].second[flag.name] = option->results();
    if (flag.use == Flag::kRest && !chosen.rest.empty()) sources[0].second[flag.name] = chosen.rest;
    const std::string value = ProcessEnvironment(flag.environment.c_str());
    if (!value.empty()) sources[1].second[flag.name] = {value};
  }
  if (!config.empty()) {
    ASSIGN_OR_RETURN(Source settings, ReadConfig(config, commands, chosen));
    sources.emplace_back(config, std::move(settings));
  }
  for (const Flag& flag : chosen.flags) RETURN_IF_ERROR(TakeValues(flag, sources));
  RETURN_IF_ERROR(chosen.entry->command->Run());
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
    return SystemError("cannot write the output");
  return absl::OkStatus();
}

// CLI11 would read a word such as "[a,b]" as a list. Returns how many words are left for it.
int SplitOffRest(std::span<const char* const> words, std::span<Declared> commands) {
  for (auto word = words.begin(); word != words.end(); ++word) {
    const auto command = std::ranges::find_if(
        commands, [&](const Declared& other) { return other.entry->name == *word; });
    if (command == commands.end()) continue;
    if (!std::ranges::contains(command->flags, Flag::kRest, &Flag::use)) break;
    // The rest starts at "--", or at the first word that is neither a flag nor a flag's value.
    for (++word; word != words.end() && **word == '-' && *word != std::string_view("--"); ++word) {
      const std::string_view flag = *word;
      const auto known = std::ranges::find(command->flags, flag, &Flag::name);
      const bool is_switch = known != command->flags.end() && known->value.empty();
      if (!is_switch && !flag.contains('=') && word + 1 != words.end() &&
          word[1] != std::string_view("--"))
        ++word;
    }
    command->rest.assign(word + (word != words.end() && **word == '-'), words.end());
    return static_cast<int>(word - words.begin());
  }
  return static_cast<int>(words.size());
}

absl::Status Unexpected(const std::string& word, std::span<const Declared> commands) {
  const auto chosen = std::ranges::find_if(commands, IsChosen);
  std::vector<std::string> known;
  if (chosen == commands.end()) {
    for (const Declared& command : commands) {
      if (!command.entry->help.empty()) known.push_back(command.entry->name);
    }
    return Error(Code::kInvalidArgument, "there is no command {}.{}", word,
                 NearestInWords(word, known));
  }
  if (!word.starts_with('-'))
    return Error(Code::kInvalidArgument, "\"{}\" is one word too many", word);
  known.reserve(chosen->flags.size());
  for (const Flag& flag : chosen->flags) known.push_back(flag.name);
  // What follows may be a secret.
  const std::string flag = word.substr(0, word.find('='));
  return Error(Code::kInvalidArgument, "{} has no flag {}.{}", chosen->entry->name, flag,
               NearestInWords(flag, known));
}

}  // namespace

absl::StatusOr<std::string> NonEmpty(const std::string& text) {
  if (text.empty()) return absl::InvalidArgumentError("the value is empty");
  return text;
}

Flag Switch(std::string name, std::string help, bool& target) {
  return {std::move(name), "", std::move(help), [&target](const std::string& text) {
            target = text == "true";
            return target || text == "false"
                       ? absl::OkStatus()
                       : Error(Code::kInvalidArgument, "\"{}\" is not true or false", text);
          }};
}

int RunCommandLine(std::span<const CommandEntry> commands, int argc, const char* const* argv) {
  CLI::App app("A flight recorder for ML training clusters.", "steptrace");
  app.set_version_flag("--version", "steptrace " STEPTRACE_VERSION);
  app.require_subcommand(0, 1);
  std::string config;
  const auto add_config = [&](CLI::App& to) {
    to.add_option("--config", config, "A TOML file of flags, as `flag = value`.")
        ->type_name("FILE");
  };
  add_config(app);
  std::vector<Declared> declared;
  for (const CommandEntry& entry : commands) {
    declared.push_back(
        {&entry, app.add_subcommand(entry.name, entry.help), entry.command->Declare()});
    for (const Flag& flag : declared.back().flags) AddTo(*declared.back().app, flag);
    add_config(*declared.back().app);
    if (entry.help.empty()) declared.back().app->group("");
  }
  argc = SplitOffRest({argv, argv + argc}, declared);

  absl::Status status;
  try {
    app.parse(argc, argv);
  } catch (const CLI::ExtrasError&) {
    if (const auto extras = app.remaining(); !extras.empty() && extras[0] == "help")
      return app.exit(CLI::CallForHelp());
    status = Unexpected(app.remaining(true).at(0), declared);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    status = absl::InvalidArgumentError(error.what());
  }
  const auto chosen = std::ranges::find_if(declared, IsChosen);
  if (chosen == declared.end()) {
    if (!status.ok()) Tell("error", Message(status));
    std::fputs(status.ok() ? app.help().c_str() : "See `steptrace --help`.\n", stderr);
    return kWrongUsage;
  }
  if (status.ok()) status = Run(declared, *chosen, config);
  if (!status.ok()) Tell("error", Message(status));
  if (SomeAnswerLacked() || absl::IsDeadlineExceeded(status)) return kPartMissing;
  if (status.ok()) return 0;
  if (absl::IsOutOfRange(status)) return kThresholdCrossed;
  if (!absl::IsInvalidArgument(status)) return kFailed;
  Tell("", fmt::format("See `steptrace {} --help`.", chosen->entry->name));
  return kWrongUsage;
}

}  // namespace steptrace
