#include "agent/simulation/simulator.h"
#include "agent/formats/shapes.h"

#include <fmt/core.h>

#include <array>
#include <cmath>
#include <random>

namespace steptrace {
namespace {

constexpr size_t kStepsPerCapture = 256;
constexpr uint32_t kGpusPerHost = 8;
constexpr int64_t kGiB = int64_t{1} << 30;
constexpr int64_t kBucketBytes = int64_t{400} << 20;
constexpr size_t kKernelNames = Schedule::kKernelNames;

constexpr auto kOperators = std::to_array<std::string_view>(
    {"mm", "add", "mul", "gelu", "layer_norm", "softmax", "dropout", "bmm", "sum", "copy_"});

// The engine's output is the same everywhere, which that of the standard distributions is not.
double Uniform(std::mt19937_64& random) { return static_cast<double>(random() >> 11) * 0x1p-53; }

std::string HostOf(uint32_t rank) { return fmt::format("simulated-{}", rank / kGpusPerHost); }

}  // namespace

// Writes one rank's events.
class Simulator::RankWriter {
 public:
  RankWriter(const Simulator& job, uint32_t rank, uint32_t attempt, uint64_t seed,
             EventTable& table)
      : schedule_(job.schedule_),
        table_(table),
        rank_(rank),
        attempt_(attempt),
        gpu_(static_cast<int32_t>(rank % kGpusPerHost)),
        skew_ns_(Scaled(20 * kMillisecond, 2 * schedule_.Chance(rank / kGpusPerHost, 0, 7) - 1)),
        random_(seed) {
    for (size_t name = 0; name < std::min(kKernelNames, schedule_.kernels().size()); ++name) {
      kernels_.push_back(OnGpu("kernel", job.kernel_names_[name], pb::ROLE_COMPUTE, "7"));
    }
    for (const std::string_view name : kOperators) {
      operators_.push_back(
          table_.AddShape(OnHost("cpu_op", fmt::format("aten::{}", name), pb::ROLE_HOST_OP)));
    }
    copy_ = OnGpu("gpu_memcpy", "Memcpy HtoD (Pinned -> Device)", pb::ROLE_COPY_TO_DEVICE, "13");
    all_reduce_ =
        OnGpu("kernel", "ncclDevKernel_AllReduce_Sum_bf16_RING_LL", pb::ROLE_COMMUNICATION, "20");
    load_ = table_.AddShape(OnHost("user_annotation",
                                   "enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__",
                                   pb::ROLE_INPUT_WAIT));
    send_ = OnGpu("kernel", "ncclDevKernel_SendRecv", pb::ROLE_COMMUNICATION, "24");
    collect_ = table_.AddShape(OnHost("gc", "garbage collection", pb::ROLE_GC));
    launch_ = Call("cudaLaunchKernel", pb::ROLE_KERNEL_LAUNCH);
    copy_call_ = Call("cudaMemcpyAsync", pb::ROLE_RUNTIME_CALL);

    pb::Shape memory = OnHost("cpu_instant_event", "[memory]", pb::ROLE_MEMORY_SAMPLE);
    memory.set_phase("i");
    memory.set_has_duration(false);
    memory.set_gpu(gpu_);
    AddField("Total Allocated", pb::MEANING_ALLOCATED_BYTES, memory);
    AddField("Total Reserved", pb::MEANING_RESERVED_BYTES, memory);
    for (const auto& [key, value] : {std::pair{"Device Type", 1}, {"Device Id", gpu_}}) {
      AddField(key, pb::MEANING_NONE, memory, std::to_string(value));
    }
    memory_ = table_.AddShape(std::move(memory));
  }

  std::string process() const { return std::to_string(1000 * attempt_ + gpu_); }

  void WriteStep(const Schedule::Step& step) {
    const SimulationOptions& options = schedule_.options();
    const Schedule::Pace pace = schedule_.PaceOf(rank_, step);
    const int64_t start = step.start_ns + skew_ns_;
    pb::Shape marker = OnHost("user_annotation", fmt::format("ProfilerStep#{}", step.number),
                              pb::ROLE_STEP_MARKER);
    marker.set_step(step.number);
    table_.Append(table_.AddShape(std::move(marker)), start, step.length_ns, nullptr);

    if (pace.gc_ns > 0) table_.Append(collect_, start, pace.gc_ns, nullptr);
    table_.Append(load_, start + pace.gc_ns, pace.load_ns, nullptr);
    host_ns_ = start + pace.gc_ns + pace.load_ns;
    Launch(copy_call_, copy_, {host_ns_ + 20 * kMicrosecond, host_ns_ + Schedule::kCopyNs});
    const bool leaks = options.fault == Fault::kLeak && rank_ == options.fault_rank &&
                       step.number >= options.fault_step;
    const int64_t held =
        21 * kGiB + (leaks ? (step.number - options.fault_step) * (15 * kGiB / options.steps) : 0);
    const std::vector<Schedule::Kernel>& kernels = schedule_.kernels();
    const int64_t* reduced = &step.reduced_ns[schedule_.StageOf(rank_) * schedule_.buckets()];
    int64_t gpu_ns = start + pace.lead_ns;
    int64_t reduced_ns = start;
    for (size_t at = 0; at < kernels.size(); ++at) {
      const Schedule::Kernel& kernel = kernels[at];
      const int64_t operator_start = host_ns_;
      const int64_t due_ns = start + pace.At(kernel.end_ns);
      const int64_t end_ns = due_ns - Scaled(due_ns - gpu_ns, 0.03 * Uniform(random_));
      Launch(launch_, kernels_[kernel.name], {gpu_ns + Around(kMicrosecond), end_ns});
      gpu_ns = end_ns;
      if (at % 2 == 0) {
        // Activations pile up through the first third, and then go.
        const auto height = static_cast<int64_t>(std::min(3 * at, 3 * (kernels.size() - at) / 2) *
                                                 896 / kernels.size());
        const int64_t allocated = held + height * kGiB / 32;
        const std::array<Value, 2> levels = {allocated, held + 35 * kGiB};
        table_.Append(memory_, host_ns_, 0, levels.data());
      }
      host_ns_ += Around(8 * kMicrosecond);
      table_.Append(operators_[kernel.name % operators_.size()], operator_start,
                    host_ns_ - operator_start, nullptr);
      host_ns_ += Around(5 * kMicrosecond);
      if (!kernel.ends_bucket) continue;
      const int64_t joined_ns = std::max(gpu_ns, reduced_ns);
      Launch(launch_, all_reduce_, {joined_ns, reduced_ns = start + *reduced++});
    }
    if (options.stages > 1)
      Launch(launch_, send_, {reduced_ns, start + step.length_ns - kMillisecond / 2});
  }

 private:
  pb::Shape OnHost(const std::string& category, const std::string& name, pb::Role role) const {
    pb::Shape shape = SpanShape(name, process(), process());
    shape.set_category(category);
    shape.set_role(role);
    return shape;
  }

  ShapeId Call(const std::string& name, pb::Role role) {
    pb::Shape shape = OnHost("cuda_runtime", name, role);
    AddField("correlation", pb::MEANING_CORRELATION, shape);
    return table_.AddShape(std::move(shape));
  }

  ShapeId OnGpu(const std::string& category, const std::string& name, pb::Role role,
                const std::string& stream) {
    pb::Shape shape = OnHost(category, name, role);
    shape.set_process(std::to_string(gpu_));
    shape.set_thread(stream);
    shape.set_gpu(gpu_);
    shape.set_stream(stream);
    AddField("correlation", pb::MEANING_CORRELATION, shape);
    if (role == pb::ROLE_COMMUNICATION) {
      const bool to_peer = name.ends_with("SendRecv");
      shape.set_collective_kind(to_peer ? "SendRecv" : "AllReduce");
      shape.set_element_bytes(2);
      const std::string group =
          to_peer ? "\"pipeline\"" : fmt::format("\"data-{}\"", schedule_.StageOf(rank_));
      AddField("In msg nelems", pb::MEANING_COLLECTIVE_ELEMENTS, shape);
      AddField("Process Group Name", pb::MEANING_COLLECTIVE_GROUP, shape, group);

      AddField("dtype", pb::MEANING_NONE, shape, "\"BFloat16\"");
    }
    return table_.AddShape(std::move(shape));
  }

  void Launch(ShapeId call, ShapeId work, Interval times) {
    ++correlation_;
    const int64_t call_start = host_ns_ + Around(3 * kMicrosecond);
    host_ns_ = call_start + Around(6 * kMicrosecond);
    table_.Append(call, call_start, host_ns_ - call_start, &correlation_);
    // Only a collective has the second.
    const std::array<Value, 2> values = {correlation_, kBucketBytes / 2};
    table_.Append(work, times.start, std::max<int64_t>(times.Length(), 1), values.data());
  }

  // The host is far less steady than the GPU.
  int64_t Around(int64_t ns) { return Scaled(ns, 0.6 + 0.8 * Uniform(random_)); }

  const Schedule& schedule_;
  EventTable& table_;
  const uint32_t rank_;
  const uint32_t attempt_;
  const int32_t gpu_;
  const int64_t skew_ns_;
  std::mt19937_64 random_;
  std::vector<ShapeId> kernels_;
  std::vector<ShapeId> operators_;
  ShapeId copy_, all_reduce_, send_, collect_, load_, launch_, copy_call_, memory_;
  Value correlation_ = 0;
  int64_t host_ns_ = 0;
};

Simulator::Simulator(SimulationOptions options) : schedule_(std::move(options)) {
  std::mt19937_64 random(schedule_.options().seed);
  for (size_t name = 0; name < kKernelNames; ++name) {
    kernel_names_.push_back(fmt::format(
        "void simulated::{0}_kernel<{1}, simulated::Tile<{2}, {3}>, "
        "simulated::Layout<__nv_bfloat16, "
        "{4}> >(int, simulated::Array<char*, 3>, simulated::OffsetCalculator<{1}, unsigned int>)",
        kOperators[name % kOperators.size()], 1 + name / kOperators.size(), 32 << random() % 4,
        32 << random() % 4, random() % 2 == 0));
  }
  const std::vector<Schedule::Step>& steps = schedule_.steps();
  for (size_t at = 0; at < steps.size(); ++at) {
    if (at == 0 || at - capture_starts_.back() == kStepsPerCapture ||
        steps[at].attempt != steps[at - 1].attempt)
      capture_starts_.push_back(at);
  }
  capture_starts_.push_back(steps.size());
}

uint64_t Simulator::CaptureId(size_t index) const {
  return Hash(fmt::format("{} {} {}", schedule_.options().seed, schedule_.options().end_ns, index));
}

CaptureDraft Simulator::MakeCapture(size_t index) const {
  const SimulationOptions& options = schedule_.options();
  const auto rank = static_cast<uint32_t>(index % options.ranks);
  const size_t first = capture_starts_[index / options.ranks];
  const auto steps = std::span(schedule_.steps())
                         .subspan(first, capture_starts_[index / options.ranks + 1] - first);
  CaptureDraft draft;
  draft.job = options.job;
  RankWriter writer(*this, rank, steps[0].attempt, Hash(fmt::format("{} {}", options.seed, index)),
                    draft.table);
  for (const Schedule::Step& step : steps) writer.WriteStep(step);
  draft.table.Settle(std::nullopt);
  draft.id = CaptureId(index);
  draft.capture.set_family(draft.id);
  draft.capture.set_rank(rank);
  draft.capture.set_rank_source(pb::RANK_SOURCE_TRACE);
  draft.capture.set_host(HostOf(rank));
  draft.capture.set_process(writer.process());
  draft.capture.set_clock(pb::CLOCK_EPOCH);
  draft.capture.set_simulated(true);
  draft.details.set_format("simulated");
  draft.details.set_world_size(options.ranks);
  pb::CaptureDetails::Gpu& gpu = *draft.details.add_gpus();
  gpu.set_index(static_cast<int32_t>(rank % kGpusPerHost));
  gpu.set_name("Simulated GPU");
  gpu.set_memory_bytes(80 * kGiB);
  draft.add_readings = [this, rank](pb::Step& step) {
    pb::Reading& loss = *step.add_values();
    loss.set_name("loss");
    loss.set_value(1.9 + 9 / std::sqrt(step.number()) +
                   0.1 * schedule_.Chance(rank, step.number(), 8));
    pb::Reading& tokens = *step.add_counts();
    tokens.set_name("tokens");
    tokens.set_value(4096);
  };
  return draft;
}

std::optional<pb::Heartbeat> Simulator::LastHeartbeat() const {
  const SimulationOptions& options = schedule_.options();
  if (options.fault != Fault::kHang) return std::nullopt;
  pb::Heartbeat heartbeat;
  heartbeat.set_agent("simulated-" + options.job);
  heartbeat.set_host("simulated");
  heartbeat.set_may_leave(true);
  for (uint32_t rank = 0; rank < options.ranks; ++rank) {
    const bool loading = rank == options.fault_rank;
    pb::RankHeartbeat& beat = *heartbeat.add_ranks();
    beat.set_job(options.job);
    beat.set_capture_id(CaptureId(captures() - options.ranks + rank));
    beat.set_rank(rank);
    beat.set_world_size(options.ranks);
    beat.set_steps(options.steps);
    beat.set_open_step(options.steps + 1);
    beat.set_usual_step_ns(schedule_.steps().back().length_ns);
    beat.set_idle_ns(NowNs() - options.end_ns);
    beat.set_open_step_age_ns(beat.idle_ns());
    beat.set_phase(loading ? "DataLoader.__next__" : "backward");
    beat.set_phase_role(loading ? pb::ROLE_INPUT_WAIT : pb::ROLE_BACKWARD);
    beat.mutable_last_collective()->set_kind("AllReduce");
    beat.mutable_last_collective()->set_sequence(
        static_cast<int64_t>(schedule_.buckets() * (options.steps + !loading)));
  }
  return heartbeat;
}

}  // namespace steptrace
