#include <array>

#include "cli/commands/commands.h"

int main(int argc, char** argv) {
  using namespace steptrace;
  const auto commands = std::to_array<CommandEntry>({
      {"collector", "Store what agents send, answer queries, and serve /metrics.",
       MakeCollectorCommand()},
      {"agent", "Follow folders of traces, and send each trace to a collector.",
       MakeAgentCommand()},
      {"import", "Store trace files or folders. Returns once all is stored.", MakeImportCommand()},
      {"simulate", "Store a made-up healthy job, for demos, tests and sizing.",
       MakeSimulateCommand()},
      {"jobs", "List the jobs.", MakeJobsCommand()},
      {"steps", "List a job's steps, a row for each rank and step.", MakeStepsCommand()},
      {"step", "Show one step: its ranks side by side, and their streams as a timeline.",
       MakeStepCommand()},
      {"kernels", "List a job's kernels by total time.", MakeKernelsCommand()},
      {"status", "Show the health of the store and the agents, and what was repaired or lost.",
       MakeStatusCommand()},
  });
  return RunCommandLine(commands, argc, argv);
}
