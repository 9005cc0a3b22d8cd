#include "cupti_records.h"

#include <algorithm>
#include <cstdio>
#include <initializer_list>

#include "../steptrace.h"

namespace steptrace::probe {
namespace {

using ring::Event;
using ring::Kind;
using ring::Type;

bool HoldsAny(std::string_view name, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(
      parts, [name](std::string_view part) { return name.find(part) != std::string_view::npos; });
}

// Going by names finds the calls of CUDA versions that are newer than our headers too.
std::optional<Kind> KindOfCall(std::string_view name) {
  if (HoldsAny(name, {"LaunchKernel", "LaunchCooperativeKernel", "GraphLaunch"}))
    return Kind::kLaunch;
  if (HoldsAny(name, {"Graph"})) return std::nullopt;
  if (HoldsAny(name, {"Memcpy", "Memset", "Malloc", "MemAlloc", "HostAlloc", "Free", "MemCreate",
                      "MemMap", "MemUnmap", "MemRelease", "Synchronize", "WaitEvent"}))
    return Kind::kRuntimeCall;
  return std::nullopt;
}

int64_t Pack(int32_t x, int32_t y, int32_t z) {
  return int64_t{x} << 32 | int64_t{y & 0xffff} << 16 | (z & 0xffff);
}

template <typename Record>
void ReadWork(const Record& record, ring::Name name, Event& event) {
  event = {.type = Type::kWork,
           .gpu = static_cast<uint16_t>(record.deviceId),
           .name = name,
           .track = record.streamId,
           .start_ns = static_cast<int64_t>(record.start),
           .end_ns = static_cast<int64_t>(record.end),
           .a = record.correlationId};
  if constexpr (requires { record.bytes; }) event.b = static_cast<int64_t>(record.bytes);
}

}  // namespace

CuptiRecords::CuptiRecords(const Cupti& cupti, Process& process)
    : cupti_(cupti),
      process_(process),
      memset_(process.ring().Intern("Memset (Device)", Kind::kMemset)) {
  for (const CUpti_CallbackDomain domain :
       {CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_CB_DOMAIN_DRIVER_API}) {
    for (CUpti_CallbackId id = 1; id < kMostCalls; ++id) {
      const char* text = nullptr;
      if (cupti.GetCallbackName(domain, id, &text) != CUPTI_SUCCESS || text == nullptr) continue;
      // As in "cudaLaunchKernel_ptsz_v7000".
      const std::string_view name =
          std::string_view(text).substr(0, std::string_view(text).find('_', 2));
      if (const std::optional<Kind> kind = KindOfCall(name))
        calls_[domain == CUPTI_CB_DOMAIN_DRIVER_API][id] = process.ring().Intern(name, *kind);
    }
  }
}

// As PyTorch's profiler names them.
ring::Name CuptiRecords::CopyName(uint8_t kind, uint8_t source, uint8_t target) const {
  constexpr std::array kKinds = {"Unknown", "HtoD", "DtoH", "HtoA", "AtoH", "AtoA",
                                 "AtoD",    "DtoA", "DtoD", "HtoH", "PtoP"};
  constexpr std::array kPlaces = {"Unknown", "Pageable", "Pinned",        "Device",
                                  "Array",   "Managed",  "Device Static", "Managed Static"};
  const auto pick = [](const auto& names, uint8_t at) { return names[at < names.size() ? at : 0]; };
  std::string name = "Memcpy ";
  name.append(pick(kKinds, kind))
      .append(" (")
      .append(pick(kPlaces, source))
      .append(" -> ")
      .append(pick(kPlaces, target))
      .append(")");
  return process_.ring().Intern(
      name, kind == CUPTI_ACTIVITY_MEMCPY_KIND_HTOD ? Kind::kCopyToDevice : Kind::kCopy);
}

void CuptiRecords::Describe(const CUpti_ActivityDevice4& device) const {
  if (device.isCudaVisible == 0) return;
  const CUuuid id = device.isMigEnabled != 0 ? device.migUuid : device.uuid;
  std::string uuid = device.isMigEnabled != 0 ? "MIG" : "GPU";
  for (size_t at = 0; at < sizeof id.bytes; ++at) {
    if (at == 0 || (at >= 4 && at <= 10 && at % 2 == 0)) uuid += '-';
    for (const int shift : {4, 0}) uuid += "0123456789abcdef"[id.bytes[at] >> shift & 15];
  }
  steptrace_gpu(static_cast<int32_t>(device.id), uuid.c_str(), device.name,
                static_cast<int64_t>(device.globalMemorySize));
}

// Records carry no version, so only the fields that CUDA 12's and 13's share are read.
bool CuptiRecords::Read(const CUpti_Activity& record, Event& event) const {
  switch (record.kind) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL: {
      const auto& kernel = reinterpret_cast<const CUpti_ActivityKernel9&>(record);
      ReadWork(
          kernel,
          process_.ring().Intern(kernel.name != nullptr ? kernel.name : "(unnamed)", Kind::kKernel),
          event);
      event.extra = kernel.registersPerThread;
      event.b = Pack(kernel.gridX, kernel.gridY, kernel.gridZ);
      event.c = Pack(kernel.blockX, kernel.blockY, kernel.blockZ);
      return true;
    }
    case CUPTI_ACTIVITY_KIND_MEMCPY: {
      const auto& copy = reinterpret_cast<const CUpti_ActivityMemcpy5&>(record);
      ReadWork(copy, CopyName(copy.copyKind, copy.srcKind, copy.dstKind), event);
      return true;
    }
    case CUPTI_ACTIVITY_KIND_MEMCPY2: {
      const auto& copy = reinterpret_cast<const CUpti_ActivityMemcpyPtoP4&>(record);
      ReadWork(copy, CopyName(copy.copyKind, copy.srcKind, copy.dstKind), event);
      return true;
    }
    case CUPTI_ACTIVITY_KIND_MEMSET:
      ReadWork(reinterpret_cast<const CUpti_ActivityMemset4&>(record), memset_, event);
      return true;
    case CUPTI_ACTIVITY_KIND_RUNTIME:
    case CUPTI_ACTIVITY_KIND_DRIVER: {
      const auto& call = reinterpret_cast<const CUpti_ActivityAPI&>(record);
      const bool of_driver = record.kind == CUPTI_ACTIVITY_KIND_DRIVER;
      event = {.type = Type::kCall,
               .name = CallName(
                   of_driver ? CUPTI_CB_DOMAIN_DRIVER_API : CUPTI_CB_DOMAIN_RUNTIME_API, call.cbid),
               .track = call.threadId,
               .start_ns = static_cast<int64_t>(call.start),
               .end_ns = static_cast<int64_t>(call.end),
               .a = call.correlationId};
      return event.name != 0;
    }
    case CUPTI_ACTIVITY_KIND_DEVICE:
      Describe(reinterpret_cast<const CUpti_ActivityDevice4&>(record));
      return false;
    default:
      return false;
  }
}

uint64_t CuptiRecords::Write(std::span<uint8_t> buffer) const {
  uint64_t lost = 0;
  Event event = {};
  for (CUpti_Activity* record = nullptr;
       !buffer.empty() &&
       cupti_.GetNextRecord(buffer.data(), buffer.size(), &record) == CUPTI_SUCCESS;) {
    if (!Read(*record, event)) continue;
    // A launcher may ask CUDA about its devices, and that does not make it a rank.
    if (Process::Observed(event.type == Type::kWork || ring::KindOf(event.name) == Kind::kLaunch) ==
        nullptr)
      continue;
    if (event.start_ns == 0 || event.end_ns < event.start_ns) {
      const int64_t now_ns = NowNs();
      event = {.type = Type::kLost,
               .flags = ring::kUntimed,
               .start_ns = now_ns,
               .end_ns = now_ns,
               .a = event.a,
               .b = 1};
    }
    lost += !process_.ring().TryPush(event);
  }
  return lost;
}

}  // namespace steptrace::probe
