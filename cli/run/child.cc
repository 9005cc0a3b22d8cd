#include "cli/run/child.h"

#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>

#include "trace/status.h"

namespace steptrace {
namespace {

std::atomic<int> final_status = 0;

sigset_t SetOf(std::initializer_list<int> signals) {
  sigset_t set;
  sigemptyset(&set);
  for (const int signal : signals) sigaddset(&set, signal);
  return set;
}

std::vector<char*> Pointers(const std::vector<std::string>& texts) {
  std::vector<char*> pointers;
  pointers.reserve(texts.size() + 1);
  for (const std::string& text : texts) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

Variables CurrentVariables() {
  Variables variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (const size_t equals = text.find('='); equals != std::string_view::npos)
      variables.emplace(text.substr(0, equals), text.substr(equals + 1));
  }
  return variables;
}

Children::Children()
    : held_(SetOf({SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGCONT, SIGXCPU,
                   SIGPIPE, SIGCHLD})) {
  std::signal(SIGCHLD, SIG_DFL);
  pthread_sigmask(SIG_BLOCK, &held_, &before_);
}

absl::StatusOr<pid_t> Children::Start(const std::vector<std::string>& words,
                                      const Variables& variables,
                                      const std::vector<int>& descriptors) const {
  std::vector<std::string> entries;
  for (const auto& [name, value] : variables) entries.push_back(fmt::format("{}={}", name, value));
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, descriptors.empty() ? &before_ : &held_);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETSIGMASK | (descriptors.empty() ? 0 : POSIX_SPAWN_SETSID));
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (size_t at = 0; at < descriptors.size(); ++at)
    posix_spawn_file_actions_adddup2(&actions, descriptors[at], static_cast<int>(at));
  pid_t child = 0;
  const int error = posix_spawnp(&child, words[0].c_str(), &actions, &attributes,
                                 Pointers(words).data(), Pointers(entries).data());
  posix_spawn_file_actions_destroy(&actions);
  posix_spawnattr_destroy(&attributes);
  if (error == 0) return child;
  errno = error;
  absl::Status status = SystemError("cannot run " + words[0]);
  if (!words[0].ends_with(".py")) return status;
  return Error(status.code(), "{}. Give the whole command, as in `steptrace run -- python {}`",
               Message(status), words[0]);
}

int Children::Follow(pid_t child, const std::function<void()>& tend) const {
  int status = 0;
  while (waitpid(child, &status, WNOHANG) == 0) {
    siginfo_t info = {};
    const timespec second = {1, 0};
    const int signal = sigtimedwait(&held_, &info, &second);
    // The terminal's own reach the child by themselves, and a second one would cut its clean-up
    // short.
    const bool typed = (signal == SIGINT || signal == SIGQUIT) && info.si_code == SI_KERNEL;
    if (signal < 0) {
      tend();
    } else if (!typed && signal != SIGCHLD && signal != SIGPIPE) {
      kill(child, signal);
    }
  }
  // What was meant for the child must not cut short the sending of its last steps.
  for (const timespec now = {}; sigtimedwait(&held_, nullptr, &now) > 0;) continue;
  return status;
}

void Children::GiveUpAfter(unsigned seconds, int wait_status) {
  final_status = wait_status;
  for (const int signal : {SIGINT, SIGALRM})
    std::signal(signal, [](int) { EndLike(final_status); });
  const sigset_t signals = SetOf({SIGINT, SIGALRM});
  pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
  alarm(seconds);
}

void Children::EndLike(int wait_status) {
  if (!WIFSIGNALED(wait_status)) _exit(WEXITSTATUS(wait_status));
  // The child's core file is the one that is wanted.
  const rlimit no_core = {};
  setrlimit(RLIMIT_CORE, &no_core);
  const int signal = WTERMSIG(wait_status);
  std::signal(signal, SIG_DFL);
  const sigset_t signals = SetOf({signal});
  pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
  raise(signal);
  _exit(128 + signal);
}

}  // namespace steptrace
