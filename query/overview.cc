#include <map>

#include "absl/container/flat_hash_set.h"
#include "analysis/step_statistics.h"
#include "analysis/verdict.h"
#include "query/answers.h"
#include "query/devices.h"
#include "query/memory.h"
#include "trace/parallel.h"
#include "trace/status.h"

namespace steptrace {
namespace {

// The first and latest value of each reading, by attempt and then step or line.
class Readings {
 public:
  void Add(uint32_t attempt, int64_t place, const pb::Reading& reading) {
    const Value value = {{attempt, place}, reading.value()};
    auto& [first, last] = ends_.try_emplace(reading.name(), value, value).first->second;
    if (value.place < first.place) first = value;
    if (value.place >= last.place) last = value;
  }

  void Describe(pb::OverviewResponse& overview) const {
    for (const auto& [name, ends] : ends_) {
      pb::OverviewResponse::Progress& progress = *overview.add_progress();
      progress.set_name(name);
      progress.set_first(ends.first.number);
      progress.set_last(ends.second.number);
    }
  }

 private:
  struct Value {
    std::pair<uint32_t, int64_t> place;
    double number;
  };
  std::map<std::string, std::pair<Value, Value>> ends_;
};

// A trace of the host alone says nothing of which accelerators worked, and nor does one that lacks
// some ranks.
absl::Status AddIdleDevices(const JobView& view, absl::flat_hash_set<int32_t> working,
                            pb::OverviewResponse& overview) {
  bool placements_logged = false;
  RETURN_IF_ERROR(view.ForEachFinding([&](const Roster::Entry&, const pb::Finding& finding) {
    placements_logged = placements_logged || finding.has_placed_op();
    if (finding.has_placed_op()) working.insert(DeviceOf(finding));
  }));
  ASSIGN_OR_RETURN(const KnownDevices known, FindDevices(view));
  if ((working.empty() && !placements_logged) || known.ranks_missing || working.contains(kSomeGpu))
    return absl::OkStatus();
  for (const auto& [index, device] : known.devices) {
    if (index == kSomeGpu) continue;
    overview.set_accelerators(overview.accelerators() + 1);
    if (working.contains(index)) continue;
    overview.add_idle_devices()->set_device(DeviceName(index));
    overview.mutable_idle_devices()->rbegin()->set_model(device.model);
  }
  return absl::OkStatus();
}

absl::Status AddHostTime(const JobView& view, pb::OverviewResponse& overview) {
  constexpr int kListed = 5;
  ASSIGN_OR_RETURN(const pb::OpsResponse ops,
                   AnswerOps(overview.phases().empty() ? view : view.OfStepsAlone()));
  std::map<std::string, double> self_ns;
  double all_ns = 0;
  for (const pb::OpRow& op : ops.ops()) {
    const bool is_state = op.category().starts_with("gorgonia.org/");
    self_ns[is_state ? op.category().substr(op.category().rfind('/') + 1) : op.name()] +=
        static_cast<double>(op.self_ns());
    all_ns += static_cast<double>(op.self_ns());
  }
  if (all_ns == 0) return absl::OkStatus();
  auto& shares = *overview.mutable_host_time();
  for (const auto& [name, ns] : self_ns) {
    shares.Add()->set_name(name);
    shares.rbegin()->set_share(ns / all_ns);
  }
  SortRows(shares, &pb::OverviewResponse::HostShare::share);
  shares.erase(shares.begin() + std::min(kListed, shares.size()), shares.end());
  return absl::OkStatus();
}

template <typename Answer>
absl::Status MoveInto(absl::StatusOr<Answer> answer, Answer& out) {
  ASSIGN_OR_RETURN(out, std::move(answer));
  return absl::OkStatus();
}

// What the other questions find, the most pressing first.
absl::StatusOr<Remarks> Diagnose(const JobView& view, pb::OverviewResponse& overview) {
  Remarks remarks;
  ASSIGN_OR_RETURN(const pb::JobHealth health, HealthOf(view));
  if (health.state() == "agent_lost")
    remarks.push_back({health.summary(), "`steptrace status` says which. Start it again."});
  pb::WhyResponse why;
  pb::GoodputResponse time;
  pb::StragglersResponse stragglers;
  RETURN_IF_ERROR(InParallel(overview.ranks() > 1 ? 3 : 2, view.threads(), [&](size_t question) {
    if (question == 0) return MoveInto(AnswerWhy(view), why);
    if (question == 1) return MoveInto(AnswerGoodput(view), time);
    return MoveInto(GlanceAtStragglers(view), stragglers);
  }));
  if (stragglers.verdict() == "straggler" || stragglers.has_slow_stage() || stragglers.network() ||
      stragglers.rotates())
    remarks.push_back({stragglers.summary(), "See the evidence with `steptrace stragglers`."});
  if (why.verdict() == "slower")
    remarks.push_back({why.summary(), "See what changed with `steptrace why`."});
  if (time.has_goodput()) overview.set_goodput(time.goodput());
  // Every short job spends much of its time on starting.
  if (10 * (time.wall_ns() - time.counted_ns() - time.other_ns()) > time.wall_ns())
    remarks.push_back({time.summary(), "See `steptrace goodput`."});
  return remarks;
}

}  // namespace

absl::StatusOr<google::protobuf::Map<std::string, std::string>> TagsOf(const JobView& view) {
  const Roster::Entry* latest = nullptr;
  for (const Roster::Entry* capture : view.Captures()) {
    if (capture->state.capture().live()) latest = capture;
  }
  if (latest == nullptr) return pb::CaptureDetails().tags();
  ASSIGN_OR_RETURN(const pb::CaptureDetails details,
                   view.store().Details(view.job(), latest->state.id()));
  return details.tags();
}

absl::StatusOr<pb::OverviewResponse> AnswerOverview(const JobView& view) {
  pb::OverviewResponse overview;
  StepStatistics statistics;
  Readings readings;
  MemoryPeaks peaks;
  absl::flat_hash_set<int32_t> working;
  RETURN_IF_ERROR(view.ForEachStep([&](const Roster::Entry& capture, const pb::Step& step) {
    statistics.Add(capture.attempt, capture.rank, step);
    peaks.Add(capture, step);
    for (const pb::Reading& reading : ValuesOf(step))
      readings.Add(capture.attempt, step.number(), reading);
    for (const pb::DeviceFigures& device : step.devices()) {
      if (device.has_work()) working.insert(DeviceOf(device));
    }
  }));
  RETURN_IF_ERROR(
      view.ForEachFinding([&](const Roster::Entry& capture, const pb::Finding& finding) {
        if (finding.has_reading()) readings.Add(capture.attempt, finding.step(), finding.reading());
        overview.set_epochs_begun(overview.epochs_begun() + finding.has_epoch_begun());
        overview.set_epochs_finished(overview.epochs_finished() + finding.has_epoch_finished());
      }));
  statistics.Describe(overview);
  readings.Describe(overview);
  ASSIGN_OR_RETURN(*overview.mutable_tags(), TagsOf(view));
  if (!overview.has_breakdown()) RETURN_IF_ERROR(AddHostTime(view, overview));
  *overview.mutable_input() = statistics.Input();

  ASSIGN_OR_RETURN(const pb::JobRow job, SummarizeJob(view));
  overview.set_ranks(job.ranks());
  overview.set_attempts(job.attempts());
  overview.set_steps(job.steps());
  overview.set_simulated(job.simulated());
  ASSIGN_OR_RETURN(pb::MemoryResponse memory, peaks.DescribeDevices(view));
  for (pb::DeviceMemory& device : *memory.mutable_devices()) {
    device.clear_alive();
    device.clear_layers();
    overview.add_memory()->Swap(&device);
  }
  ASSIGN_OR_RETURN(pb::IncidentsResponse incidents, AnswerIncidents(view));
  overview.mutable_incidents()->Swap(incidents.mutable_incidents());
  RETURN_IF_ERROR(AddIdleDevices(view, std::move(working), overview));
  if (job.ranks() == 0 && overview.incidents().empty()) {
    return Error(Code::kNotFound, "no step of {} matches", view.job());
  }
  ASSIGN_OR_RETURN(const Remarks findings, Diagnose(view, overview));
  Judge(findings, overview);
  return overview;
}

}  // namespace steptrace
