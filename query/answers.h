// The answers to the Query service's questions, apart from any transport. See query.proto.
#pragma once

#include <algorithm>
#include <vector>

#include "absl/status/statusor.h"
#include "query/job_view.h"
#include "query/shards.h"
#include "steptrace/v1/query.pb.h"

namespace steptrace {

// Largest first by `size`, then by name.
template <typename Row, typename Size>
void SortRows(google::protobuf::RepeatedPtrField<Row>& rows, Size (Row::*size)() const) {
  std::stable_sort(rows.pointer_begin(), rows.pointer_end(), [size](const Row* a, const Row* b) {
    return (a->*size)() != (b->*size)() ? (a->*size)() > (b->*size)() : a->name() < b->name();
  });
}

template <typename Row>
void MoveRows(google::protobuf::RepeatedPtrField<Row>& from,
              google::protobuf::RepeatedPtrField<Row>& to) {
  if (to.empty()) return to.Swap(&from);
  for (Row& row : from) to.Add(std::move(row));
}

absl::StatusOr<pb::JobRow> SummarizeJob(const JobView& view);
absl::StatusOr<pb::JobsResponse> AnswerJobs(const Snapshot& store, const pb::JobsRequest& request);

// With no step yet.
pb::StepRow RowOf(const Roster::Entry& capture);

// Stops at the first page for which `send` fails.
absl::Status AnswerSteps(const Snapshot& store, const pb::StepsRequest& request,
                         Snapshot::Visitor<const pb::StepsResponse&> send);

absl::StatusOr<pb::KernelsResponse> AnswerKernels(const Snapshot& store,
                                                  const pb::KernelsRequest& request);

absl::StatusOr<pb::OverviewResponse> AnswerOverview(const JobView& view);
absl::StatusOr<pb::OpsResponse> AnswerOps(const JobView& view);
absl::StatusOr<pb::InputResponse> AnswerInput(const JobView& view);
absl::StatusOr<pb::MemoryResponse> AnswerMemory(const JobView& view);
absl::StatusOr<pb::PlacementResponse> AnswerPlacement(const JobView& view);
absl::StatusOr<pb::IncidentsResponse> AnswerIncidents(const JobView& view);
absl::StatusOr<pb::StragglersResponse> AnswerStragglers(const JobView& view);
// The same from fewer steps, and without the transfers.
absl::StatusOr<pb::StragglersResponse> GlanceAtStragglers(const JobView& view);
absl::StatusOr<pb::WhyResponse> AnswerWhy(const JobView& view);
absl::StatusOr<pb::GoodputResponse> AnswerGoodput(const JobView& view);
absl::StatusOr<pb::Comparison> AnswerDiff(const Snapshot& store, const pb::DiffRequest& request);
absl::StatusOr<pb::TopResponse> AnswerTop(const Snapshot& store, const pb::TopRequest& request);

// Empty unless the job is running, and the view is not limited to some steps.
absl::StatusOr<pb::JobHealth> HealthOf(const JobView& view);

// Of its latest live process.
absl::StatusOr<google::protobuf::Map<std::string, std::string>> TagsOf(const JobView& view);

// Stops at the first piece for which `send` fails.
absl::Status AnswerExport(const Snapshot& store, const pb::ExportRequest& request,
                          Snapshot::Visitor<const pb::ExportResponse&> send);

// What the store holds. The second adds the rest, once all parts are there.
absl::StatusOr<pb::StatusResponse> AnswerStatus(const Snapshot& store,
                                                const pb::StatusRequest& request);
void CompleteStatus(const Shards& shards, pb::StatusResponse& status);

// Damage that it finds is in the answer, and is no failure.
absl::StatusOr<pb::VerifyResponse> AnswerVerify(const Snapshot& store,
                                                const pb::VerifyRequest& request);

// These make one answer of those from several stores.
void AddPart(pb::JobsResponse part, pb::JobsResponse& whole);
void AddPart(pb::TopResponse part, pb::TopResponse& whole);
void AddPart(pb::StatusResponse part, pb::StatusResponse& whole);
void AddPart(pb::VerifyResponse part, pb::VerifyResponse& whole);

// Reads the blocks under the row's step.
absl::Status AddTimelines(const JobView& view, const Roster::Entry& capture, pb::StepRow& row);

}  // namespace steptrace
