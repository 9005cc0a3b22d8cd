// The parts of reports that more than one command prints.
#pragma once

#include <algorithm>
#include <climits>
#include <string>

#include "cli/record.h"
#include "cli/report_command.h"
#include "steptrace/v1/reports.pb.h"

namespace steptrace {

Record OpRecord(const pb::OpRow& op);
Record DeviceMemoryRecord(const pb::DeviceMemory& device);
Record HeartbeatRecord(const pb::RankHeartbeat& rank);
Record IncidentRecord(const pb::IncidentRow& row);

// An object of the values by name, each times `factor`. Nothing if there are none.
void AddReadings(std::string_view key,
                 const google::protobuf::RepeatedPtrField<pb::Reading>& readings, double factor,
                 Record& record);

// "4.20 GiB allocated, 5.00 GiB reserved, of 31.75 GiB (16%)".
std::string DescribeMemory(const pb::DeviceMemory& device);

// The records of the first `limit` rows.
template <typename Rows, typename Make>
std::vector<Record> RecordsOf(const Rows& rows, Make make, int limit = INT_MAX) {
  const int count = std::min(rows.size(), limit);
  std::vector<Record> records;
  records.reserve(count);
  for (int at = 0; at < count; ++at) records.push_back(make(rows[at]));
  return records;
}

Record OverviewRecord(const pb::OverviewResponse& overview, const std::string& job);
void PrintOverview(const pb::OverviewResponse& overview, const ReportStyle& style);

}  // namespace steptrace
