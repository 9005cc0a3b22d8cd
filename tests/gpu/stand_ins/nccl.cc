// A stand-in for how NCCL loads and calls a profiler plugin. NVIDIA ships no header for that, so
// the arguments are laid out here by their offsets, apart from the probe's own declarations.
#include "tests/gpu/stand_ins/nccl.h"

#include <dlfcn.h>

#include <array>
#include <cstdlib>
#include <string>

namespace stand_in {
namespace {

struct Plugin {
  const char* name;
  void* init;
  int (*start_event)(void*, void**, void*);
  int (*stop_event)(void*);
  void* record_state;
  int (*finalize)(void*);
};

uint64_t Word(const char* text) { return reinterpret_cast<uint64_t>(text); }

}  // namespace

void Enqueue(int version, uint64_t communicator, int ranks, const char* function, uint64_t sequence,
             uint64_t count, const char* type) {
  void* library = dlopen(std::getenv("NCCL_PROFILER_PLUGIN"), RTLD_NOW | RTLD_LOCAL);
  const auto* plugin =
      static_cast<Plugin*>(dlsym(library, ("ncclProfiler_v" + std::to_string(version)).c_str()));
  void* context = nullptr;
  int events = 0;
  using Init4 = int(void**, int*, const char*, uint64_t, int, int, int, void*);
  using Init5 = int(void**, uint64_t, int*, const char*, int, int, int, void*);
  if ((version == 4 ? reinterpret_cast<Init4*>(plugin->init)(&context, &events, nullptr,
                                                             communicator, 1, ranks, 0, nullptr)
                    : reinterpret_cast<Init5*>(plugin->init)(&context, communicator, &events,
                                                             nullptr, 1, ranks, 0, nullptr)) != 0)
    std::abort();
  // The type, the parent and the rank, and then what each type has. NCCL also tells of the group.
  using Event = std::array<uint64_t, 16>;
  const bool to_peer = function == std::string("Send") || function == std::string("Recv");
  for (Event event :
       {Event{1}, to_peer ? Event{4, 0, 0, Word(function), 0, Word(type), count}
                          : Event{2, 0, 0, sequence, Word(function), 0, 0, count, 0, Word(type)}}) {
    void* handle = nullptr;
    if (event[0] != 1 && (events & event[0]) == 0) continue;
    plugin->start_event(context, &handle, event.data());
    if (handle != nullptr) plugin->stop_event(handle);
  }
  plugin->finalize(context);
  dlclose(library);
}

}  // namespace stand_in
