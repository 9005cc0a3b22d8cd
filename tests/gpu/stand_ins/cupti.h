// What a driver would do to the stand-in for CUPTI.
#pragma once

#include <cstddef>
#include <cstdint>

namespace stand_in {

// Adds a record, if its kind is switched on. Its buffer stays out until the time `finish_ns`. Each
// `lane` fills buffers of its own, as CUPTI's threads do.
void Emit(int lane, const void* record, size_t size, uint64_t finish_ns);
// A launch, which the subscriber may have asked to hear of.
void Announce(bool of_driver, uint32_t id);
void DropRecords(size_t count);
// The id of a call such as "cudaLaunchKernel", which is made if need be.
uint32_t CallId(const char* name);

bool HasSubscriber();
// Whether any kind is switched on, or any buffer is out.
bool IsInUse();
// The processor time that the client spent on each record that it was handed.
double NanosecondsForEachRecord();

}  // namespace stand_in
