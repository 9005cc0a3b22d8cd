#include "trace/step_details.h"

#include <algorithm>
#include <cctype>
#include <tuple>

#include "trace/compression.h"
#include "trace/step_parts.h"
#include "trace/totals_writer.h"

namespace steptrace {
namespace {

// A run closes with the step that takes it past this many totals and collectives.
constexpr size_t kEntriesPerRun = 32768;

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

}  // namespace

std::vector<pb::StepRun> PackStepRuns(const EventTable& table, const Cut& cut, Summaries summaries,
                                      std::span<const ShapeRef> refs, const RunPacking& packing) {
  CollectiveWriter collectives(table, cut, summaries.compute);
  TotalsWriter totals(table, cut, refs);
  std::vector<pb::StepRun> runs;
  for (size_t step = 0; runs.empty() || step < cut.steps.size();) {
    pb::StepRun& run = runs.emplace_back();
    run.set_index(packing.first_index + static_cast<uint32_t>(runs.size()) - 1);
    run.set_start_ns(cut.steps.empty() ? table.extent().start : cut.steps[step].marker.start);
    pb::StepDetails details;
    size_t entries =
        step == 0 ? totals.Write(kNoStep, run, details, *details.mutable_outside_steps()) : 0;
    const size_t end = std::min(step + packing.most_steps, cut.steps.size());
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
    if (packing.subtotaler != nullptr) packing.subtotaler->Add(run, details);
  }
  return runs;
}

void AddToGroup(const std::string& name, bool point_to_point, double bytes,
                google::protobuf::RepeatedPtrField<pb::Group>& groups) {
  constexpr int kMostGroups = 32;
  const auto known = std::find_if(groups.begin(), groups.end(), [&](const pb::Group& group) {
    return group.name() == name && group.point_to_point() == point_to_point;
  });
  // One that is point to point shows that the job is a pipeline.
  const auto is_alike = [&](const pb::Group& group) {
    return group.point_to_point() == point_to_point;
  };
  if (known == groups.end() && groups.size() >= kMostGroups &&
      std::any_of(groups.begin(), groups.end(), is_alike))
    return;
  pb::Group& group = known == groups.end() ? *groups.Add() : *known;
  group.set_name(name);
  group.set_point_to_point(point_to_point);
  group.set_bytes(group.bytes() + bytes);
}

}  // namespace steptrace
