// The commands. One file defines each.
#pragma once

#include <memory>

#include "cli/flags.h"

namespace steptrace {

// Adds them all, in the order of the help. The list must not move afterwards.
void ListCommands(std::vector<CommandEntry>& commands);

std::unique_ptr<Command> MakeAgentCommand();
std::unique_ptr<Command> MakeBackupCommand();
std::unique_ptr<Command> MakeCollectorCommand();
std::unique_ptr<Command> MakeDeleteCommand();
std::unique_ptr<Command> MakeDiffCommand();
std::unique_ptr<Command> MakeExportCommand();
std::unique_ptr<Command> MakeGoodputCommand();
std::unique_ptr<Command> MakeImportCommand();
std::unique_ptr<Command> MakeIncidentsCommand();
std::unique_ptr<Command> MakeInputCommand();
std::unique_ptr<Command> MakeJobsCommand();
std::unique_ptr<Command> MakeKernelsCommand();
std::unique_ptr<Command> MakeMemoryCommand();
std::unique_ptr<Command> MakeOpenCommand();
std::unique_ptr<Command> MakeOpsCommand();
std::unique_ptr<Command> MakeOverviewCommand();
std::unique_ptr<Command> MakePlacementCommand();
std::unique_ptr<Command> MakeReportCommand();
std::unique_ptr<Command> MakeRestoreCommand();
std::unique_ptr<Command> MakeRunAgentCommand();
std::unique_ptr<Command> MakeRunCommand();
std::unique_ptr<Command> MakeSimulateCommand();
std::unique_ptr<Command> MakeStatusCommand();
std::unique_ptr<Command> MakeStepCommand();
std::unique_ptr<Command> MakeStepsCommand();
std::unique_ptr<Command> MakeStragglersCommand();
std::unique_ptr<Command> MakeTopCommand();
std::unique_ptr<Command> MakeVerifyCommand();
std::unique_ptr<Command> MakeWhyCommand();

}  // namespace steptrace
