// Memory peaks by device and by step.
#pragma once

#include <map>
#include <optional>
#include <tuple>

#include "query/job_view.h"
#include "trace/ordered_map.h"

namespace steptrace {

class MemoryPeaks {
 public:
  // For each step of the view.
  void Add(const Roster::Entry& capture, const pb::Step& step);

  // Sets all but the steps, and can be called once.
  absl::StatusOr<pb::MemoryResponse> DescribeDevices(const JobView& view);
  void DescribeSteps(pb::MemoryResponse& response) const;

 private:
  // Negative where there is none.
  struct Levels {
    int64_t allocated = -1;
    int64_t reserved = -1;
    int64_t used = -1;
  };

  void AddGrowth(int32_t index, pb::DeviceMemory& device) const;

  std::map<int32_t, pb::DeviceMemory> devices_;
  // By device, and then attempt and step.
  std::map<int32_t, OrderedMap<std::pair<uint32_t, int64_t>, Levels>> steps_;
};

}  // namespace steptrace
