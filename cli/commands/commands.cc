#include "cli/commands/commands.h"

#include <array>

#include "cli/completion.h"

namespace steptrace {

void ListCommands(std::vector<CommandEntry>& commands) {
  auto listed = std::to_array<CommandEntry>({
      {"collector", "Store what agents send, answer queries, and serve /metrics.",
       MakeCollectorCommand()},
      {"agent",
       "Follow running jobs, folders of traces and growing logs, and send them to a collector.",
       MakeAgentCommand()},
      {"run", "Trace a program, with no change to its code.", MakeRunCommand()},
      {"run-agent", "", MakeRunAgentCommand()},
      {"import", "Store traces, logs or folders of them. Returns once all is stored.",
       MakeImportCommand()},
      {"report", "Read traces or logs and print their overview, with no set-up.",
       MakeReportCommand()},
      {"simulate", "Store a made-up job, healthy or not, for demos, tests and sizing.",
       MakeSimulateCommand()},
      {"jobs", "List the jobs.", MakeJobsCommand()},
      {"overview", "Show a job on one screen, with a verdict.", MakeOverviewCommand()},
      {"top", "Show the running jobs, the troubled ones first.", MakeTopCommand()},
      {"stragglers", "Say which ranks the others wait for, and why.", MakeStragglersCommand()},
      {"why", "Say when a job got slower, and which rank, phase and kernels did it.",
       MakeWhyCommand()},
      {"diff", "Compare two jobs, or two ranges of steps.", MakeDiffCommand()},
      {"goodput", "Say how much of a job's time went to steps that counted.", MakeGoodputCommand()},
      {"steps", "List a job's steps, a row for each rank and step.", MakeStepsCommand()},
      {"step", "Show one step: its ranks side by side, and their streams as a timeline.",
       MakeStepCommand()},
      {"kernels", "List a job's kernels by total time.", MakeKernelsCommand()},
      {"ops", "List a job's ops by total time, on the host and the device.", MakeOpsCommand()},
      {"input", "Say how long a job waits for data, and in which stages.", MakeInputCommand()},
      {"memory", "Show a job's memory peaks, and what was alive at them.", MakeMemoryCommand()},
      {"placement", "Show which ops ran on which device.", MakePlacementCommand()},
      {"incidents", "List a job's errors, timeouts and times out of memory.",
       MakeIncidentsCommand()},
      {"export", "Write a job's events to a file, for Perfetto and others.", MakeExportCommand()},
      {"open", "Open a job's events in Perfetto's UI.", MakeOpenCommand()},
      {"status", "Show the health of the store and the agents, and what was repaired or lost.",
       MakeStatusCommand()},
      {"verify", "Check every record, and that summaries match the events.", MakeVerifyCommand()},
      {"backup", "Copy a store into one file, even while it runs.", MakeBackupCommand()},
      {"restore", "Make a new store from a backup.", MakeRestoreCommand()},
      {"delete", "Delete a job for good, after asking.", MakeDeleteCommand()},
  });
  std::ranges::move(listed, std::back_inserter(commands));
  commands.push_back({"completion",
                      "Print a script that completes commands, flags and jobs in a shell.",
                      MakeCompletionCommand(commands)});
}

}  // namespace steptrace
