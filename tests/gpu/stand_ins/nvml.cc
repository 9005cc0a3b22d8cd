// A stand-in for libnvidia-ml, built from NVIDIA's header. GPU n has sixteen bytes of n for its
// UUID, n GiB in use and a clock of 1,000 + n MHz. GPU 2 is too hot, and reports XID 79 once the
// file $STAND_IN_XID is there. GPU 3 tells of nothing but its clock.
#include <nvml.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <string>

struct nvmlDevice_st {
  unsigned number;
  bool registered;
};

namespace {

std::array<nvmlDevice_st, 4> devices = {{{0}, {1}, {2}, {3}}};

}  // namespace

nvmlReturn_t nvmlInit_v2() { return NVML_SUCCESS; }
nvmlReturn_t nvmlShutdown() { return NVML_SUCCESS; }

nvmlReturn_t nvmlDeviceGetHandleByUUID(const char* uuid, nvmlDevice_t* device) {
  for (nvmlDevice_st& candidate : devices) {
    std::string own = "GPU-0n0n0n0n-0n0n-0n0n-0n0n-0n0n0n0n0n0n";
    for (char& c : own) c = c == 'n' ? static_cast<char>('0' + candidate.number) : c;
    *device = &candidate;
    if (own == uuid) return NVML_SUCCESS;
  }
  return NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t* memory) {
  if (memory->version != nvmlMemory_v2) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
  if (device->number == 3) return NVML_ERROR_NOT_SUPPORTED;
  memory->total = 80ULL << 30;
  memory->used = static_cast<unsigned long long>(device->number) << 30;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t device, nvmlClockType_t type,
                                    unsigned int* clock) {
  *clock = type == NVML_CLOCK_SM ? 1000 + device->number : 1;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCurrentClocksEventReasons(nvmlDevice_t device,
                                                    unsigned long long* clocksEventReasons) {
  *clocksEventReasons =
      device->number == 2 ? nvmlClocksEventReasonSwThermalSlowdown : nvmlClocksEventReasonGpuIdle;
  return device->number == 3 ? NVML_ERROR_NOT_SUPPORTED : NVML_SUCCESS;
}

nvmlReturn_t nvmlEventSetCreate(nvmlEventSet_t* set) {
  *set = reinterpret_cast<nvmlEventSet_t>(&devices);
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceRegisterEvents(nvmlDevice_t device, unsigned long long eventTypes,
                                      nvmlEventSet_t /*set*/) {
  device->registered = eventTypes == nvmlEventTypeXidCriticalError;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlEventSetWait_v2(nvmlEventSet_t /*set*/, nvmlEventData_t* data,
                                 unsigned int /*timeoutms*/) {
  const char* trigger = std::getenv("STAND_IN_XID");
  if (!devices[2].registered || trigger == nullptr || unlink(trigger) != 0)
    return NVML_ERROR_TIMEOUT;
  *data = {.device = &devices[2], .eventType = nvmlEventTypeXidCriticalError, .eventData = 79};
  return NVML_SUCCESS;
}
