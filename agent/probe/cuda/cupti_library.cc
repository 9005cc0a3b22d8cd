#include "cupti_library.h"

#include <dlfcn.h>
#include <link.h>

#include <cstdlib>
#include <string>
#include <string_view>

namespace steptrace::probe {
namespace {

// The path of the mapped library whose file name starts so, or an empty string.
std::string FindMapped(std::string_view start) {
  std::pair<std::string_view, std::string> search = {start, ""};
  dl_iterate_phdr(
      [](dl_phdr_info* library, size_t, void* state) {
        auto& [wanted, found] = *static_cast<decltype(search)*>(state);
        const std::string_view path = library->dlpi_name;
        if (path.substr(path.rfind('/') + 1).starts_with(wanted)) found = path;
        return found.empty() ? 0 : 1;
      },
      &search);
  return search.second;
}

void* Open() {
  const auto open = [](const std::string& path) {
    return dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  };
  if (const std::string mapped = FindMapped("libcupti"); !mapped.empty()) return open(mapped);
  if (const char* chosen = std::getenv("STEPTRACE_CUPTI")) return open(chosen);
  const std::string runtime = FindMapped("libcudart");
  const std::string folder = runtime.substr(0, runtime.rfind('/') + 1);
  for (const std::string version : {".so.13", ".so.12"}) {
    if (!runtime.empty() && runtime.find(version) == std::string::npos) continue;
    // Where CUDA 13's wheels, CUDA 12's wheels and the toolkit have it.
    for (const std::string& place :
         {folder, folder + "../../cuda_cupti/lib/", folder + "../extras/CUPTI/lib64/"}) {
      if (void* library = folder.empty()
                              ? nullptr
                              : open(std::string(place).append("libcupti").append(version)))
        return library;
    }
    if (void* library = open("libcupti" + version)) return library;
  }
  return nullptr;
}

}  // namespace

std::optional<Cupti> Cupti::Load() {
  void* const library = Open();
  if (library == nullptr) return std::nullopt;
  const auto find = [library]<typename Function>(const char* name, Function*& function) {
    function = reinterpret_cast<Function*>(dlsym(library, name));
    return function != nullptr;
  };
  // The records of CUDA 12 and 13 agree in all that is read of them. Those of others may not.
  decltype(&cuptiGetVersion) get_version = nullptr;
  uint32_t version = 0;
  if (!find("cuptiGetVersion", get_version) || get_version(&version) != CUPTI_SUCCESS ||
      version < 19 || version >= 140000)
    return std::nullopt;
  Cupti cupti = {};
  find("cuptiActivityEnableRuntimeApi", cupti.EnableRuntimeApi);
  find("cuptiActivityEnableDriverApi", cupti.EnableDriverApi);
  const bool whole =
      find("cuptiSubscribe", cupti.Subscribe) && find("cuptiUnsubscribe", cupti.Unsubscribe) &&
      find("cuptiEnableCallback", cupti.EnableCallback) &&
      find("cuptiGetCallbackName", cupti.GetCallbackName) &&
      find("cuptiSetThreadIdType", cupti.SetThreadIdType) &&
      find("cuptiActivityRegisterCallbacks", cupti.RegisterCallbacks) &&
      find("cuptiActivityRegisterTimestampCallback", cupti.RegisterTimestampCallback) &&
      find("cuptiActivityEnable", cupti.Enable) && find("cuptiActivityDisable", cupti.Disable) &&
      find("cuptiActivityFlushAll", cupti.FlushAll) &&
      find("cuptiActivityGetNextRecord", cupti.GetNextRecord) &&
      find("cuptiActivityGetNumDroppedRecords", cupti.GetNumDroppedRecords);
  return whole ? std::optional(cupti) : std::nullopt;
}

}  // namespace steptrace::probe
