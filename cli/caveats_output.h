// Tells the user what came with a command's answers.
#pragma once

#include "query/caveats.h"

namespace steptrace {

// On standard error, and each kind only when it begins, for commands that ask again and again.
void TellCaveats(const Caveats& caveats);

// Whether any answer has lacked a part of a cluster.
bool SomeAnswerLacked();

}  // namespace steptrace
