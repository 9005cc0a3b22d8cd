// Turns CUPTI's records into a ring's events.
#pragma once

#include <array>
#include <span>

#include "../process.h"
#include "cupti_library.h"

namespace steptrace::probe {

// It does not change once made, so any thread may use it.
class CuptiRecords {
 public:
  // CUDA 13 has about 800 calls in its driver.
  static constexpr uint32_t kMostCalls = 2048;

  CuptiRecords(const Cupti& cupti, Process& process);

  // Zero unless the call launches, allocates or waits.
  ring::Name CallName(CUpti_CallbackDomain domain, CUpti_CallbackId id) const {
    return id < kMostCalls ? calls_[domain == CUPTI_CB_DOMAIN_DRIVER_API][id] : 0;
  }

  // Returns how many records found no room in the ring.
  uint64_t Write(std::span<uint8_t> buffer) const;

 private:
  // False for a record that gives no event.
  bool Read(const CUpti_Activity& record, ring::Event& event) const;
  void Describe(const CUpti_ActivityDevice4& device) const;
  ring::Name CopyName(uint8_t kind, uint8_t source, uint8_t target) const;

  const Cupti cupti_;
  Process& process_;
  std::array<std::array<ring::Name, kMostCalls>, 2> calls_ = {};
  const ring::Name memset_;
};

}  // namespace steptrace::probe
