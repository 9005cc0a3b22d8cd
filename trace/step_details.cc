#include "trace/step_details.h"

#include <algorithm>
#include <cctype>
#include <tuple>

#include "trace/compression.h"
#include "trace/status.h"

namespace steptrace {
namespace {

// A run closes with the step that takes it past this many totals and collectives.
constexpr size_t kEntriesPerRun = 32768;

// Gives each shape the first shape with its name, role and device.
std::vector<ShapeId> NameBearers(const EventTable& table) {
  absl::flat_hash_map<std::tuple<std::string_view, int, int32_t>, ShapeId> first;
  std::vector<ShapeId> bearers(table.shape_count());
  for (ShapeId id = 0; id < bearers.size(); ++id) {
    const pb::Shape& shape = table.shape(id);
    if (!IsWork(shape.role())) continue;
    bearers[id] =
        first.try_emplace({shape.name(), shape.role(), DeviceOf(shape)}, id).first->second;
  }
  return bearers;
}

// Builds the details of one run after another.
class DetailsWriter {
 public:
  DetailsWriter(const EventTable& table, const Cut& cut, const IntervalSet& compute,
                std::span<const ShapeRef> refs)
      : table_(table),
        cut_(cut),
        compute_(compute),
        refs_(refs),
        bearers_(NameBearers(table)),
        work_of_step_(cut.steps.size() + 1),
        sums_(table.shape_count()) {
    for (const Work& work : cut.work) work_of_step_[work.step + 1].push_back(work);
    table.ForEach(pb::ROLE_HOST_COLLECTIVE, [&](const Row& row) {
      const int32_t step = cut.StepOfWindow(row.start_ns);
      if (step != kNoStep) work_of_step_[step + 1].push_back({&row, nullptr, step});
    });
    table.ForEach(pb::ROLE_COLLECTIVE_CALL, [&](const Row& row) { calls_.push_back(row); });
    std::ranges::stable_sort(calls_, StartsBefore());
  }

  void AddStep(size_t step, pb::StepRun& run) {
    pb::StepDetails::OfStep& out = *details_.add_steps();
    std::vector<Work> collectives;
    for (const Work& work : work_of_step_[step + 1]) {
      const pb::Role role = table_.role(work.row->shape);
      if (IsWork(role)) Count(*work.row);
      if (role == pb::ROLE_COMMUNICATION || !IsWork(role)) collectives.push_back(work);
    }
    WriteTotals(*out.mutable_totals(), run);
    std::ranges::stable_sort(collectives, {}, [](const Work& work) { return work.row->start_ns; });
    int64_t previous_start = cut_.steps[step].window.start;
    for (const Work& work : collectives) {
      pb::Collective& collective = *out.add_collectives() = Describe(work);
      collective.set_start_delta_ns(work.row->start_ns - previous_start);
      previous_start = work.row->start_ns;
    }
    entries_ += collectives.size();
  }

  void AddWorkOutsideSteps(pb::StepRun& run) {
    for (const Work& work : work_of_step_[0]) Count(*work.row);
    WriteTotals(*details_.mutable_outside_steps(), run);
  }

  bool RunIsFull() const { return entries_ >= kEntriesPerRun; }

  void CloseRun(pb::StepRun& run) {
    run.set_details(Compress(details_.SerializeAsString()));
    run.set_checksum(Hash(run.details()));
    details_.Clear();
    names_.clear();
    entries_ = 0;
  }

 private:
  struct Sum {
    uint64_t calls = 0;
    uint64_t total_ns = 0;
  };

  void Count(const Row& row) {
    Sum& sum = sums_[bearers_[row.shape]];
    if (sum.calls++ == 0) counted_.push_back(bearers_[row.shape]);
    sum.total_ns += row.duration_ns;
  }

  void WriteTotals(pb::NameTotals& totals, pb::StepRun& run) {
    std::ranges::sort(counted_);
    int32_t previous = 0;
    for (const ShapeId shape : counted_) {
      const auto [name, is_new] = names_.try_emplace(shape, details_.name_shapes_size());
      if (is_new) {
        details_.add_name_chunks(ListChunk(refs_[shape].chunk, *run.mutable_chunks()));
        details_.add_name_shapes(refs_[shape].index);
      }
      const Sum sum = std::exchange(sums_[shape], {});
      totals.add_names(name->second - std::exchange(previous, name->second));
      totals.add_calls(sum.calls);
      totals.add_total_ns(static_cast<int64_t>(sum.total_ns));
    }
    entries_ += counted_.size();
    counted_.clear();
  }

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
    const Row& row = *work.row;
    const pb::Shape& shape = table_.shape(row.shape);
    std::string kind = table_.Text(row, pb::MEANING_COLLECTIVE_KIND);
    if (kind.empty()) {
      const Row* call = work.launch != nullptr ? CallAround(*work.launch) : nullptr;
      kind = (call != nullptr ? table_.shape(call->shape) : shape).collective_kind();
    }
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
    collective.set_duration_ns(row.duration_ns);
    collective.set_hidden_ns(compute_.LengthIn(row.interval()));
    return collective;
  }

  const EventTable& table_;
  const Cut& cut_;
  const IntervalSet& compute_;
  std::span<const ShapeRef> refs_;
  std::vector<ShapeId> bearers_;
  // The first entry is the work of no step.
  std::vector<std::vector<Work>> work_of_step_;
  std::vector<Row> calls_;

  std::vector<Sum> sums_;
  std::vector<ShapeId> counted_;
  pb::StepDetails details_;
  absl::flat_hash_map<ShapeId, int32_t> names_;
  size_t entries_ = 0;
};

bool InRange(int64_t value, int64_t low, int64_t high) { return low <= value && value <= high; }

bool CanBeTrue(const pb::Step& step) {
  // A year. It keeps sums over many steps far from overflowing.
  constexpr int64_t kLongest = kSecond * 3600 * 24 * 365;
  const int64_t duration = step.duration_ns();
  bool ok = InRange(step.start_ns(), -kTimeLimit, kTimeLimit) && InRange(duration, 0, kLongest) &&
            InRange(step.number(), -kTimeLimit, kTimeLimit) &&
            InRange(step.host_ns(), 0, kLongest) && InRange(step.gap_ns(), 0, kLongest) &&
            InRange(step.input_wait_ns(), 0, PeriodNs(step));
  for (const pb::DeviceFigures& device : step.devices()) {
    const pb::WorkFigures& work = device.work();
    ok = ok && device.gpu() >= 0 && device.peak_allocated_bytes() >= 0 &&
         device.peak_reserved_bytes() >= 0 && InRange(work.compute_ns(), 0, duration) &&
         InRange(work.exposed_comm_ns(), 0, duration) &&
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
  DetailsWriter details(table, cut, summaries.compute, refs);
  std::vector<pb::StepRun> runs;
  for (size_t step = 0; step < cut.steps.size();) {
    pb::StepRun& run = runs.emplace_back();
    run.set_index(static_cast<uint32_t>(runs.size()) - 1);
    run.set_start_ns(cut.steps[step].marker.start);
    if (step == 0) details.AddWorkOutsideSteps(run);
    const size_t end = std::min(step + steps_per_run, cut.steps.size());
    do {
      *run.add_steps() = std::move(summaries.steps[step]);
      details.AddStep(step++, run);
    } while (step < end && !details.RunIsFull());
    details.CloseRun(run);
  }
  return runs;
}

absl::Status CheckStepRun(const pb::StepRun& run) {
  if (Hash(run.details()) != run.checksum()) {
    return absl::DataLossError("a run of steps does not match its checksum");
  }
  if (run.steps().empty() || run.start_ns() < -kTimeLimit) {
    return absl::DataLossError("a run of steps is empty or has no usable start");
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
  bool ok = details.ParseFromString(bytes) && details.steps_size() == run.steps_size() &&
            details.name_chunks_size() == details.name_shapes_size();
  for (const uint32_t chunk : details.name_chunks()) {
    ok = ok && chunk < static_cast<uint32_t>(run.chunks_size());
  }
  const auto check = [&](const pb::NameTotals& totals) {
    ok = ok && totals.calls_size() == totals.names_size() &&
         totals.total_ns_size() == totals.names_size();
    if (!ok) return;
    ForEachTotal(totals, [&](uint32_t name, uint64_t, int64_t) {
      ok = ok && name < static_cast<uint32_t>(details.name_shapes_size());
    });
  };
  check(details.outside_steps());
  for (const pb::StepDetails::OfStep& step : details.steps()) check(step.totals());
  if (!ok) return absl::DataLossError("the details of a run of steps are malformed");
  return details;
}

}  // namespace steptrace
