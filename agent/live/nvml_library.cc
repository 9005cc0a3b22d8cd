#include "agent/live/nvml_library.h"

#include "trace/status.h"

#if __has_include(<nvml.h>)
#include <dlfcn.h>
#include <nvml.h>

namespace steptrace {
namespace {

class LoadedNvml : public Nvml {
 public:
  explicit LoadedNvml(void* library) : library_(library) {}
  ~LoadedNvml() override {
    if (events_ != nullptr) Call<decltype(nvmlEventSetFree)>("nvmlEventSetFree", events_);
    if (started_) Call<decltype(nvmlShutdown)>("nvmlShutdown");
  }

  absl::Status Start() {
    const nvmlReturn_t result = Call<decltype(nvmlInit_v2)>("nvmlInit_v2");
    if (result != NVML_SUCCESS)
      return Error(Code::kUnavailable, "NVML failed to start, with code {}",
                   static_cast<int>(result));
    started_ = true;
    Call<decltype(nvmlEventSetCreate)>("nvmlEventSetCreate", &events_);
    return absl::OkStatus();
  }

  GpuSample Sample(const std::string& uuid) override {
    const Device device = Find(uuid);
    GpuSample sample;
    if (device.own == nullptr) return sample;
    // The first version's figure takes in what the driver reserves.
    nvmlMemory_v2_t memory = {.version = nvmlMemory_v2};
    if (Call<decltype(nvmlDeviceGetMemoryInfo_v2)>("nvmlDeviceGetMemoryInfo_v2", device.own,
                                                   &memory) == NVML_SUCCESS) {
      sample.used_bytes = static_cast<int64_t>(memory.used);
      sample.total_bytes = static_cast<int64_t>(memory.total);
    }
    if (unsigned mhz = 0;
        Call<decltype(nvmlDeviceGetClockInfo)>("nvmlDeviceGetClockInfo", device.whole,
                                               NVML_CLOCK_SM, &mhz) == NVML_SUCCESS)
      sample.sm_clock_mhz = mhz;
    for (const char* name :
         {"nvmlDeviceGetCurrentClocksEventReasons", "nvmlDeviceGetCurrentClocksThrottleReasons"}) {
      unsigned long long reasons = 0;
      if (Call<decltype(nvmlDeviceGetCurrentClocksEventReasons)>(name, device.whole, &reasons) !=
          NVML_SUCCESS)
        continue;
      sample.throttle_reasons = reasons;
      break;
    }
    return sample;
  }

  std::vector<std::pair<std::string, uint64_t>> TakeXids() override {
    std::vector<std::pair<std::string, uint64_t>> xids;
    nvmlEventData_t event = {};
    for (int count = 0; count < 100 && events_ != nullptr &&
                        Call<decltype(nvmlEventSetWait_v2)>("nvmlEventSetWait_v2", events_, &event,
                                                            0U) == NVML_SUCCESS;
         ++count) {
      for (const auto& [uuid, device] : devices_) {
        if (device.whole == event.device) xids.emplace_back(uuid, event.eventData);
      }
    }
    return xids;
  }

 private:
  // They differ for a MIG instance, whose clocks and errors are those of its whole GPU.
  struct Device {
    nvmlDevice_t own = nullptr;
    nvmlDevice_t whole = nullptr;
  };

  // The plain names are macros, and their symbols are an older interface.
  template <typename Function, typename... Arguments>
  nvmlReturn_t Call(const char* name, Arguments... arguments) const {
    auto* function = reinterpret_cast<Function*>(dlsym(library_, name));
    return function != nullptr ? function(arguments...) : NVML_ERROR_FUNCTION_NOT_FOUND;
  }

  Device Find(const std::string& uuid) {
    if (const auto known = devices_.find(uuid); known != devices_.end()) return known->second;
    Device device;
    if (Call<decltype(nvmlDeviceGetHandleByUUID)>("nvmlDeviceGetHandleByUUID", uuid.c_str(),
                                                  &device.own) != NVML_SUCCESS)
      return {};
    device.whole = device.own;
    if (uuid.starts_with("MIG"))
      Call<decltype(nvmlDeviceGetDeviceHandleFromMigDeviceHandle)>(
          "nvmlDeviceGetDeviceHandleFromMigDeviceHandle", device.own, &device.whole);
    if (events_ != nullptr)
      Call<decltype(nvmlDeviceRegisterEvents)>("nvmlDeviceRegisterEvents", device.whole,
                                               nvmlEventTypeXidCriticalError, events_);
    return devices_[uuid] = device;
  }

  void* const library_;
  bool started_ = false;
  nvmlEventSet_t events_ = nullptr;
  std::map<std::string, Device> devices_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Nvml>> Nvml::Open() {
  void* const library = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return absl::NotFoundError(dlerror());
  auto nvml = std::make_unique<LoadedNvml>(library);
  RETURN_IF_ERROR(nvml->Start());
  return nvml;
}

}  // namespace steptrace
#else
absl::StatusOr<std::unique_ptr<steptrace::Nvml>> steptrace::Nvml::Open() {
  return absl::UnimplementedError("steptrace was built without NVIDIA's headers");
}
#endif
