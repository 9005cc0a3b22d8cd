// CUPTI's functions, from whichever copy the process would use. Nothing links to it.
#pragma once

#include <cupti_activity.h>
#include <cupti_callbacks.h>
#include <cupti_version.h>

#include <optional>

namespace steptrace::probe {

struct Cupti {
  // The copy that is mapped already, else the one at $STEPTRACE_CUPTI, else the one that goes with
  // the mapped CUDA runtime. A second copy is never loaded.
  static std::optional<Cupti> Load();

  decltype(&cuptiSubscribe) Subscribe;
  decltype(&cuptiUnsubscribe) Unsubscribe;
  decltype(&cuptiEnableCallback) EnableCallback;
  decltype(&cuptiGetCallbackName) GetCallbackName;
  decltype(&cuptiSetThreadIdType) SetThreadIdType;
  decltype(&cuptiActivityRegisterCallbacks) RegisterCallbacks;
  decltype(&cuptiActivityRegisterTimestampCallback) RegisterTimestampCallback;
  decltype(&cuptiActivityEnable) Enable;
  decltype(&cuptiActivityDisable) Disable;
  decltype(&cuptiActivityFlushAll) FlushAll;
  decltype(&cuptiActivityGetNextRecord) GetNextRecord;
  decltype(&cuptiActivityGetNumDroppedRecords) GetNumDroppedRecords;
  // These two are null before CUDA 12.5.
  decltype(&cuptiActivityEnableRuntimeApi) EnableRuntimeApi;
  decltype(&cuptiActivityEnableDriverApi) EnableDriverApi;
};

}  // namespace steptrace::probe
