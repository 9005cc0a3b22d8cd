// The answers to the Query service's questions, apart from any transport. See query.proto.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "query/job_view.h"
#include "steptrace/v1/query.pb.h"
#include "storage/store.h"

namespace steptrace {

absl::StatusOr<pb::JobsResponse> AnswerJobs(const Snapshot& store, const pb::JobsRequest& request);

// Stops at the first page for which `send` fails.
absl::Status AnswerSteps(const Snapshot& store, const pb::StepsRequest& request,
                         Snapshot::Visitor<const pb::StepsResponse&> send);

absl::StatusOr<pb::KernelsResponse> AnswerKernels(const Snapshot& store,
                                                  const pb::KernelsRequest& request);

absl::StatusOr<pb::StatusResponse> AnswerStatus(const Store& store);

// Reads the blocks under the row's step.
absl::Status AddTimelines(const JobView& view, const Roster::Entry& capture, pb::StepRow& row);

}  // namespace steptrace
