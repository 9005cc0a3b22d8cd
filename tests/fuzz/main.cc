// libFuzzer's entry points. STEPTRACE_FUZZ names the target. The last argument is the folder of
// inputs, to which the target's seeds are added, or one input to run.
#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "tests/fuzz/targets.h"

namespace {

const steptrace::FuzzTarget* chosen = nullptr;

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  const char* name = std::getenv("STEPTRACE_FUZZ");
  const auto targets = steptrace::FuzzTargets();
  const auto found = std::ranges::find(targets, std::string_view(name != nullptr ? name : ""),
                                       &steptrace::FuzzTarget::name);
  if (found == targets.end()) std::abort();
  chosen = &*found;
  int number = 0;
  const std::filesystem::path inputs = (*argv)[*argc - 1];
  for (const std::string& seed : chosen->seeds())
    std::ofstream(inputs / ("seed" + std::to_string(++number))) << seed;
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  chosen->run({reinterpret_cast<const char*>(data), size});
  return 0;
}
