// The accelerators that a job's traces and logs say were there.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "query/job_view.h"

namespace steptrace {

struct KnownDevices {
  struct Device {
    std::string model;
    std::optional<int64_t> capacity_bytes;
  };

  std::map<int32_t, Device> devices;
  // The job has ranks that the filter or the traces leave out, and those may use any of the
  // devices.
  bool ranks_missing = false;
};

absl::StatusOr<KnownDevices> FindDevices(const JobView& view);

}  // namespace steptrace
