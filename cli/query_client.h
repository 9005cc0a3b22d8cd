// The Query service's calls, with failures explained. Each opens a connection of its own, and
// warns if what it asks about has partly expired.
#pragma once

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "cli/connection.h"
#include "steptrace/v1/query.pb.h"

namespace steptrace {

absl::StatusOr<pb::JobsResponse> Ask(const Target& target, const pb::JobsRequest& request);
absl::StatusOr<pb::KernelsResponse> Ask(const Target& target, const pb::KernelsRequest& request);
absl::StatusOr<pb::StatusResponse> Ask(const Target& target, const pb::StatusRequest& request);
absl::Status Ask(const Target& target, const pb::StepsRequest& request,
                 absl::FunctionRef<void(pb::StepRow&)> take, pb::Cursor* cursor = nullptr);

absl::Status Ask(const Target& target, const pb::ReportRequest& request,
                 pb::OverviewResponse& response);
absl::Status Ask(const Target& target, const pb::ReportRequest& request, pb::OpsResponse& response);
absl::Status Ask(const Target& target, const pb::ReportRequest& request,
                 pb::InputResponse& response);
absl::Status Ask(const Target& target, const pb::ReportRequest& request,
                 pb::MemoryResponse& response);
absl::Status Ask(const Target& target, const pb::ReportRequest& request,
                 pb::PlacementResponse& response);
absl::Status Ask(const Target& target, const pb::ReportRequest& request,
                 pb::IncidentsResponse& response);
absl::Status Ask(const Target& target, const pb::ReportRequest& request,
                 pb::StragglersResponse& response);
absl::Status Ask(const Target& target, const pb::ReportRequest& request, pb::WhyResponse& response);
absl::Status Ask(const Target& target, const pb::ReportRequest& request,
                 pb::GoodputResponse& response);
absl::StatusOr<pb::Comparison> Ask(const Target& target, const pb::DiffRequest& request);
absl::StatusOr<pb::TopResponse> Ask(const Target& target, const pb::TopRequest& request);
absl::StatusOr<pb::VerifyResponse> Ask(const Target& target, const pb::VerifyRequest& request);
// These two stop at the first piece for which `take` fails.
absl::Status Ask(const Target& target, const pb::ExportRequest& request,
                 absl::FunctionRef<absl::Status(std::string_view)> take);
absl::Status Ask(const Target& target, const pb::BackupRequest& request,
                 absl::FunctionRef<absl::Status(std::string_view)> take);

}  // namespace steptrace
