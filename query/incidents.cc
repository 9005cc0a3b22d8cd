#include <tuple>

#include "query/answers.h"
#include "trace/status.h"

namespace steptrace {

absl::StatusOr<pb::IncidentsResponse> AnswerIncidents(const JobView& view) {
  pb::IncidentsResponse response;
  absl::flat_hash_map<std::tuple<uint32_t, int64_t, std::string>, pb::IncidentRow*> rows;
  absl::flat_hash_map<uint64_t, std::vector<pb::IncidentRow*>> of_capture;
  RETURN_IF_ERROR(
      view.ForEachFinding([&](const Roster::Entry& capture, const pb::Finding& finding) {
        if (!finding.has_incident()) return;
        pb::IncidentRow*& row =
            rows[{capture.attempt, finding.has_rank() ? int64_t{finding.rank()} : -1,
                  finding.incident().message()}];
        if (row == nullptr) {
          row = of_capture[capture.state.id()].emplace_back(response.add_incidents());
          *row->mutable_incident() = finding.incident();
          row->set_attempt(capture.attempt);
          row->set_line(finding.line());
          if (finding.has_rank()) row->set_rank(finding.rank());
          if (finding.has_gpu()) row->set_device(DeviceName(finding.gpu()));
          if (finding.has_step()) row->set_step(finding.step());
          if (finding.has_time_ns()) row->set_time_ns(finding.time_ns());
        }
        row->set_count(row->count() + 1);
      }));
  for (const auto& [id, found] : of_capture) {
    ASSIGN_OR_RETURN(const pb::CaptureDetails details, view.store().Details(view.job(), id));
    for (pb::IncidentRow* row : found) row->set_path(details.path());
  }
  auto& incidents = *response.mutable_incidents();
  std::stable_sort(incidents.pointer_begin(), incidents.pointer_end(),
                   [](const auto* a, const auto* b) {
                     return std::tuple(a->time_ns(), a->path(), a->line()) <
                            std::tuple(b->time_ns(), b->path(), b->line());
                   });
  return response;
}

}  // namespace steptrace
