// A stand-in for libcupti, built from NVIDIA's headers. It holds buffers back as those describe,
// returns them newest first, and hangs in a forked child as the real one does. With
// STAND_IN_OLD_CUPTI, it lacks what CUDA 12.5 added, and writes CUDA 12's kernel records.
#include "tests/gpu/stand_ins/cupti.h"

#include <cupti_activity.h>
#include <cupti_version.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <ctime>
#include <deque>
#include <list>
#include <mutex>
#include <set>
#include <string>
#include <utility>

namespace {

#ifdef STAND_IN_OLD_CUPTI
constexpr uint32_t kVersion = 19;
using Kernel = CUpti_ActivityKernel9;
#else
constexpr uint32_t kVersion = CUPTI_API_VERSION;
using Kernel = CUpti_ActivityKernel10;
#endif

struct Buffer {
  uint8_t* memory = nullptr;
  size_t size = 0;
  size_t used = 0;
  size_t most_records = 0;
  int lane = 0;
  // The records that are not finished at once, and when they are.
  std::deque<std::pair<CUpti_Activity*, uint64_t>> finishes;
};

struct State {
  std::recursive_mutex mutex;
  const pid_t pid = getpid();
  CUpti_CallbackFunc subscriber = nullptr;
  CUpti_BuffersCallbackRequestFunc request = nullptr;
  CUpti_BuffersCallbackCompleteFunc complete = nullptr;
  CUpti_TimestampCallbackFunc clock = nullptr;
  std::set<CUpti_ActivityKind> kinds;
  std::set<std::pair<bool, uint32_t>> recorded_calls;
  std::set<std::pair<bool, uint32_t>> announced_calls;
  std::deque<std::string> calls = {"INVALID"};
  std::list<Buffer> buffers;
  size_t dropped = 0;
  double client_ns = 0;
  double records = 0;
};
State& state = *new State();

template <typename Item>
CUptiResult Switch(std::set<Item>& set, const Item& item, bool on) {
  const std::lock_guard lock(state.mutex);
  on ? static_cast<void>(set.insert(item)) : static_cast<void>(set.erase(item));
  return CUPTI_SUCCESS;
}

size_t SizeOf(CUpti_ActivityKind kind) {
  switch (kind) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
      return sizeof(Kernel);
    case CUPTI_ACTIVITY_KIND_MEMCPY:
      return sizeof(CUpti_ActivityMemcpy6);
    case CUPTI_ACTIVITY_KIND_MEMCPY2:
      return sizeof(CUpti_ActivityMemcpyPtoP4);
    case CUPTI_ACTIVITY_KIND_MEMSET:
      return sizeof(CUpti_ActivityMemset4);
    case CUPTI_ACTIVITY_KIND_DEVICE:
      return sizeof(CUpti_ActivityDevice5);
    default:
      return sizeof(CUpti_ActivityAPI);
  }
}

double ThreadNs() {
  timespec time = {};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return static_cast<double>(time.tv_sec) * 1e9 + static_cast<double>(time.tv_nsec);
}

}  // namespace

namespace stand_in {

void Emit(int lane, const void* record, size_t size, uint64_t finish_ns) {
  const std::lock_guard lock(state.mutex);
  const auto* call = static_cast<const CUpti_ActivityAPI*>(record);
  const bool of_driver = call->kind == CUPTI_ACTIVITY_KIND_DRIVER;
  const bool is_chosen_call = (of_driver || call->kind == CUPTI_ACTIVITY_KIND_RUNTIME) &&
                              state.recorded_calls.contains({of_driver, call->cbid});
  if (!state.kinds.contains(call->kind) && !is_chosen_call) return;
  size = std::min(size, SizeOf(call->kind));
  auto buffer = std::ranges::find(state.buffers, lane, &Buffer::lane);
  if (buffer == state.buffers.end() || buffer->used + size > buffer->size ||
      buffer->finishes.size() == buffer->most_records) {
    buffer = state.buffers.emplace(state.buffers.begin());
    buffer->lane = lane;
    state.request(&buffer->memory, &buffer->size, &buffer->most_records);
    if (buffer->size < size || reinterpret_cast<uintptr_t>(buffer->memory) % 8 != 0) std::abort();
  }
  void* place =
      std::memcpy(buffer->memory + std::exchange(buffer->used, buffer->used + size), record, size);
  buffer->finishes.emplace_back(static_cast<CUpti_Activity*>(place), finish_ns);
}

void Announce(bool of_driver, uint32_t id) {
  const std::lock_guard lock(state.mutex);
  if (state.subscriber == nullptr || !state.announced_calls.contains({of_driver, id})) return;
  for (const CUpti_ApiCallbackSite site : {CUPTI_API_ENTER, CUPTI_API_EXIT}) {
    const CUpti_CallbackData call = {.callbackSite = site};
    state.subscriber(nullptr, of_driver ? CUPTI_CB_DOMAIN_DRIVER_API : CUPTI_CB_DOMAIN_RUNTIME_API,
                     id, &call);
  }
}

void DropRecords(size_t count) {
  const std::lock_guard lock(state.mutex);
  state.dropped += count;
}

uint32_t CallId(const char* name) {
  const std::string versioned =
      std::string(name) + (std::strncmp(name, "cuda", 4) == 0 ? "_v7000" : "");
  const auto id =
      static_cast<uint32_t>(std::ranges::find(state.calls, versioned) - state.calls.begin());
  if (id == state.calls.size()) state.calls.push_back(versioned);
  return id;
}

bool HasSubscriber() { return state.subscriber != nullptr; }
bool IsInUse() {
  return !state.kinds.empty() || !state.recorded_calls.empty() || !state.buffers.empty();
}
double NanosecondsForEachRecord() { return state.client_ns / state.records; }

}  // namespace stand_in

CUptiResult cuptiGetVersion(uint32_t* version) {
  *version = kVersion;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle* /*subscriber*/, CUpti_CallbackFunc callback,
                           void* /*userdata*/) {
  const std::lock_guard lock(state.mutex);
  if (state.subscriber != nullptr) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  state.subscriber = callback;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle /*subscriber*/) {
  const std::lock_guard lock(state.mutex);
  state.subscriber = nullptr;
  state.announced_calls.clear();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle /*subscriber*/,
                                CUpti_CallbackDomain domain, CUpti_CallbackId cbid) {
  return Switch(state.announced_calls, {domain == CUPTI_CB_DOMAIN_DRIVER_API, cbid}, enable != 0);
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t cbid, const char** name) {
  if (cbid >= state.calls.size() ||
      state.calls[cbid].starts_with("cuda") != (domain == CUPTI_CB_DOMAIN_RUNTIME_API))
    return CUPTI_ERROR_INVALID_PARAMETER;
  *name = state.calls[cbid].c_str();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiSetThreadIdType(CUpti_ActivityThreadIdType /*type*/) { return CUPTI_SUCCESS; }

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc funcBufferRequested,
                                           CUpti_BuffersCallbackCompleteFunc funcBufferCompleted) {
  const std::lock_guard lock(state.mutex);
  state.request = funcBufferRequested;
  state.complete = funcBufferCompleted;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc funcTimestamp) {
  if (!state.kinds.empty()) return CUPTI_ERROR_INVALID_OPERATION;
  state.clock = funcTimestamp;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
  // It would run all kernels one after another.
  if (kind == CUPTI_ACTIVITY_KIND_KERNEL) std::abort();
  return Switch(state.kinds, kind, true);
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) {
  return Switch(state.kinds, kind, false);
}

#ifndef STAND_IN_OLD_CUPTI
CUptiResult cuptiActivityEnableRuntimeApi(CUpti_CallbackId cbid, uint8_t enable) {
  return Switch(state.recorded_calls, {false, cbid}, enable != 0);
}

CUptiResult cuptiActivityEnableDriverApi(CUpti_CallbackId cbid, uint8_t enable) {
  return Switch(state.recorded_calls, {true, cbid}, enable != 0);
}
#endif

CUptiResult cuptiActivityFlushAll(uint32_t flag) {
  while (getpid() != state.pid) pause();
  const std::lock_guard lock(state.mutex);
  const uint64_t now_ns = state.clock();
  state.buffers.remove_if([&](const Buffer& buffer) {
    for (const auto& [record, finish_ns] : buffer.finishes) {
      if (finish_ns <= now_ns) continue;
      if ((flag & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED) == 0) return false;
      // All sorts of work have their times in this place.
      if (SizeOf(record->kind) == sizeof(CUpti_ActivityAPI)) continue;
      auto* work = reinterpret_cast<Kernel*>(record);
      work->start = work->end = 0;
    }
    const double start_ns = ThreadNs();
    state.complete(nullptr, 0, buffer.memory, buffer.size, buffer.used);
    state.client_ns += ThreadNs() - start_ns;
    state.records += static_cast<double>(buffer.finishes.size());
    return true;
  });
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t* buffer, size_t validBufferSizeBytes,
                                       CUpti_Activity** record) {
  uint8_t* next =
      *record == nullptr ? buffer : reinterpret_cast<uint8_t*>(*record) + SizeOf((*record)->kind);
  if (next >= buffer + validBufferSizeBytes) return CUPTI_ERROR_MAX_LIMIT_REACHED;
  *record = reinterpret_cast<CUpti_Activity*>(next);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext /*context*/, uint32_t /*streamId*/,
                                              size_t* dropped) {
  const std::lock_guard lock(state.mutex);
  *dropped = std::exchange(state.dropped, 0);
  return CUPTI_SUCCESS;
}
