#include "trace/step_details.h"

#include <algorithm>
#include <cctype>
#include <tuple>

#include "trace/bounded_parse.h"
#include "trace/compression.h"
#include "trace/name_totals.h"
#include "trace/status.h"
#include "trace/step_parts.h"

namespace steptrace {
namespace {

// A run closes with the step that takes it past this many totals and collectives.
constexpr size_t kEntriesPerRun = 32768;
// A year. It keeps sums over many steps far from overflowing.
constexpr int64_t kLongest = kSecond * 3600 * 24 * 365;

// Describes each step's collectives.
class CollectiveWriter {
 public:
  CollectiveWriter(const EventTable& table, const Cut& cut, const IntervalSet& compute)
      : table_(table), cut_(cut), compute_(compute), of_step_(cut.steps.size()) {
    for (const Work& work : cut.work) {
      if (work.step != kNoStep && table.role(work.row->shape) == pb::ROLE_COMMUNICATION)
        of_step_[work.step].push_back(work);
    }
    table.ForEach(pb::ROLE_HOST_COLLECTIVE, [&](const Row& row) {
      const int32_t step = cut.StepOfWindow(row.start_ns);
      if (step != kNoStep) of_step_[step].push_back({&row, nullptr, step});
    });
    table.ForEach(pb::ROLE_COLLECTIVE_CALL, [&](const Row& row) { calls_.push_back(row); });
    std::ranges::stable_sort(calls_, StartsBefore());
  }

  void Write(size_t step, pb::StepDetails::OfStep& out) {
    std::ranges::stable_sort(of_step_[step], {},
                             [](const Work& work) { return work.row->start_ns; });
    int64_t previous_start = cut_.steps[step].window.start;
    for (const Work& work : of_step_[step]) {
      pb::Collective& collective = *out.add_collectives() = Describe(work);
      collective.set_start_delta_ns(work.row->start_ns - previous_start);
      previous_start = work.row->start_ns;
    }
  }

 private:
  // The collective call on the launch's thread that holds it.
  const Row* CallAround(const Row& launch) const {
    constexpr int kThreadsTried = 8;
    auto call = std::ranges::upper_bound(calls_, launch.start_ns, {}, &Row::start_ns);
    for (int tried = 0; tried < kThreadsTried && call != calls_.begin(); ++tried) {
      --call;
      if (call->interval().Holds(launch.start_ns) &&
          table_.shape(call->shape).thread() == table_.shape(launch.shape).thread()) {
        return &*call;
      }
    }
    return nullptr;
  }

  // A kernel's own name is the last resort: NCCL runs an all-to-all as SendRecv.
  pb::Collective Describe(const Work& work) const {
    const Row* call = work.launch != nullptr ? CallAround(*work.launch) : nullptr;
    const bool call_tells = call != nullptr &&
                            !table_.FindField(work.row->shape, pb::MEANING_COLLECTIVE_ELEMENTS) &&
                            table_.FindField(call->shape, pb::MEANING_COLLECTIVE_ELEMENTS);
    const Row& row = call_tells ? *call : *work.row;
    const pb::Shape& shape = table_.shape(row.shape);
    std::string kind = table_.Text(row, pb::MEANING_COLLECTIVE_KIND);
    if (kind.empty())
      kind = (call != nullptr ? table_.shape(call->shape) : shape).collective_kind();
    pb::Collective collective;
    for (const unsigned char c : kind) {
      if (std::isalnum(c)) collective.mutable_kind()->push_back(static_cast<char>(std::tolower(c)));
    }
    collective.set_group(table_.Text(row, pb::MEANING_COLLECTIVE_GROUP));
    if (const auto sequence = table_.Integer(row, pb::MEANING_COLLECTIVE_SEQUENCE)) {
      collective.set_sequence(*sequence);
    }
    const auto elements = table_.Integer(row, pb::MEANING_COLLECTIVE_ELEMENTS);
    int64_t bytes = 0;
    if (elements && shape.element_bytes() > 0 &&
        !__builtin_mul_overflow(*elements, shape.element_bytes(), &bytes)) {
      collective.set_bytes(bytes);
    }
    collective.set_duration_ns(work.row->duration_ns);
    collective.set_hidden_ns(compute_.LengthIn(work.row->interval()));
    return collective;
  }

  const EventTable& table_;
  const Cut& cut_;
  const IntervalSet& compute_;
  std::vector<std::vector<Work>> of_step_;
  std::vector<Row> calls_;
};

bool InRange(int64_t value, int64_t low, int64_t high) { return low <= value && value <= high; }

bool CanBeTrue(const pb::Step& step) {
  const int64_t duration = step.duration_ns();
  bool ok = InRange(step.start_ns(), -kTimeLimit, kTimeLimit) && InRange(duration, 0, kLongest) &&
            InRange(step.number(), -kTimeLimit, kTimeLimit) &&
            InRange(step.host_ns(), 0, kLongest) && InRange(step.gap_ns(), 0, kLongest) &&
            InRange(step.lead_ns(), 0, kLongest) && step.logged().covers() < (uint64_t{1} << 40) &&
            InRange(step.input_wait_ns(), 0, PeriodNs(step));
  const pb::Phases& phases = step.phases();
  for (const int64_t ns :
       {phases.forward_ns(), phases.backward_ns(), phases.optimizer_ns(), phases.gc_ns(),
        phases.checkpoint_ns(), phases.evaluation_ns(), step.collective_ns(), step.host_op_ns()}) {
    ok = ok && InRange(ns, 0, PeriodNs(step));
  }
  for (const pb::DeviceFigures& device : step.devices()) {
    const pb::WorkFigures& work = device.work();
    ok = ok && device.gpu() >= 0 && device.peak_used_bytes() >= 0 &&
         device.peak_allocated_bytes() >= 0 && device.peak_reserved_bytes() >= 0 &&
         InRange(work.compute_ns(), 0, duration) && InRange(work.exposed_comm_ns(), 0, duration) &&
         InRange(work.exposed_copy_ns(), 0, duration) && BusyNs(work) <= duration;
    for (const pb::StreamFigures& stream : work.streams()) {
      ok = ok && InRange(stream.busy_ns(), 0, duration);
    }
  }
  return ok;
}

}  // namespace

std::vector<pb::StepRun> PackStepRuns(const EventTable& table, const Cut& cut, Summaries summaries,
                                      std::span<const ShapeRef> refs, size_t steps_per_run) {
  CollectiveWriter collectives(table, cut, summaries.compute);
  TotalsWriter totals(table, cut, refs);
  std::vector<pb::StepRun> runs;
  for (size_t step = 0; runs.empty() || step < cut.steps.size();) {
    pb::StepRun& run = runs.emplace_back();
    run.set_index(static_cast<uint32_t>(runs.size()) - 1);
    run.set_start_ns(cut.steps.empty() ? table.extent().start : cut.steps[step].marker.start);
    pb::StepDetails details;
    size_t entries =
        step == 0 ? totals.Write(kNoStep, run, details, *details.mutable_outside_steps()) : 0;
    const size_t end = std::min(step + steps_per_run, cut.steps.size());
    while (step < end && (run.steps().empty() || entries < kEntriesPerRun)) {
      *run.add_steps() = std::move(summaries.steps[step]);
      pb::StepDetails::OfStep& out = *details.add_steps();
      collectives.Write(step, out);
      for (const pb::Collective& call : out.collectives()) {
        const bool to_peer = call.kind().starts_with("send") || call.kind() == "recv";
        if (to_peer || FinishesTogether(call.kind()))
          AddToGroup(call.group(), to_peer, static_cast<double>(call.bytes()),
                     *run.mutable_groups());
      }
      entries +=
          totals.Write(static_cast<int32_t>(step++), run, details, out) + out.collectives_size();
    }
    totals.CloseRun(details);
    run.set_details(Compress(details.SerializeAsString()));
    run.set_checksum(Hash(run.details()));
  }
  return runs;
}

absl::Status CheckStepRun(const pb::StepRun& run) {
  if (Hash(run.details()) != run.checksum()) {
    return absl::DataLossError("a run of steps does not match its checksum");
  }
  if (!InRange(run.start_ns(), -kTimeLimit, kTimeLimit)) {
    return absl::DataLossError("a run of steps has no usable start");
  }
  for (const pb::Step& step : run.steps()) {
    if (!CanBeTrue(step) || step.start_ns() < run.start_ns() || EndNs(step) > kTimeLimit) {
      return Error(Code::kDataLoss, "the figures of step {} cannot be true", step.number());
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<pb::StepDetails> OpenDetails(const pb::StepRun& run) {
  ASSIGN_OR_RETURN(const std::string bytes, Decompress(run.details()));
  pb::StepDetails details;
  // A run from a log has none.
  for (int step = 0; bytes.empty() && step < run.steps_size(); ++step) details.add_steps();
  if (bytes.empty()) return details;
  bool ok = ParseBounded(bytes, 4 * kMostParts, details) &&
            details.steps_size() == run.steps_size() &&
            details.name_chunks_size() == details.name_shapes_size();
  for (const uint32_t chunk : details.name_chunks()) {
    ok = ok && chunk < static_cast<uint32_t>(run.chunks_size());
  }
  const int names = details.name_shapes_size();
  const auto has_sound_times = [](const pb::Collective& call) {
    return InRange(call.start_delta_ns(), -kLongest, kLongest) &&
           InRange(call.duration_ns(), 0, kLongest) &&
           InRange(call.hidden_ns(), 0, call.duration_ns());
  };
  const auto is_sound = [&](const pb::StepDetails::OfStep& step) {
    return std::all_of(step.collectives().begin(), step.collectives().end(), has_sound_times) &&
           IsSound(step.totals(), names) && IsSound(step.host_totals(), names) &&
           IsSound(step.unlaunched_totals(), names);
  };
  ok = ok && is_sound(details.outside_steps()) &&
       std::all_of(details.steps().begin(), details.steps().end(), is_sound) &&
       details.launch_names_size() == details.launches_size();
  for (const uint32_t name : details.launch_names()) ok = ok && name < static_cast<uint32_t>(names);
  if (!ok) return absl::DataLossError("the details of a run of steps are malformed");
  return details;
}

void AddToGroup(const std::string& name, bool point_to_point, double bytes,
                google::protobuf::RepeatedPtrField<pb::Group>& groups) {
  constexpr int kMostGroups = 32;
  const auto known = std::find_if(groups.begin(), groups.end(), [&](const pb::Group& group) {
    return group.name() == name && group.point_to_point() == point_to_point;
  });
  if (known == groups.end() && groups.size() >= kMostGroups) return;
  pb::Group& group = known == groups.end() ? *groups.Add() : *known;
  group.set_name(name);
  group.set_point_to_point(point_to_point);
  group.set_bytes(group.bytes() + bytes);
}

}  // namespace steptrace
