#include "agent/simulator.h"

#include <fmt/core.h>

#include <array>
#include <random>

namespace steptrace {
namespace {

constexpr uint32_t kStepsPerCapture = 256;
constexpr uint32_t kGpusPerHost = 8;
constexpr size_t kKernelNames = 280;
constexpr size_t kKernels = 560;
constexpr size_t kForwardKernels = 200;
constexpr size_t kKernelsPerBucket = 45;
constexpr int64_t kLoadNs = 4 * kMillisecond;
constexpr int64_t kCopyNs = 2 * kMillisecond;
constexpr int64_t kTransferNs = 6 * kMillisecond;
constexpr int64_t kGiB = int64_t{1} << 30;
// No kernel, load or copy takes more than this times its usual time.
constexpr double kWorstNoise = 1.03;

constexpr auto kOperators = std::to_array<std::string_view>(
    {"mm", "add", "mul", "gelu", "layer_norm", "softmax", "dropout", "bmm", "sum", "copy_"});

// The engine's output is the same everywhere, which that of the standard distributions is not.
double Uniform(std::mt19937_64& random) { return static_cast<double>(random() >> 11) * 0x1p-53; }

int64_t Scaled(int64_t ns, double factor) {
  return static_cast<int64_t>(static_cast<double>(ns) * factor);
}

}  // namespace

// Writes one rank's events.
class Simulator::RankWriter {
 public:
  RankWriter(const Simulator& job, uint32_t rank, uint64_t seed, EventTable& table)
      : job_(job), table_(table), gpu_(static_cast<int32_t>(rank % kGpusPerHost)), random_(seed) {
    for (size_t name = 0; name < kKernelNames; ++name) {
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
    launch_ = Call("cudaLaunchKernel", pb::ROLE_KERNEL_LAUNCH);
    copy_call_ = Call("cudaMemcpyAsync", pb::ROLE_RUNTIME_CALL);

    pb::Shape memory = OnHost("cpu_instant_event", "[memory]", pb::ROLE_MEMORY_SAMPLE);
    memory.set_phase("i");
    memory.set_has_duration(false);
    memory.set_gpu(gpu_);
    AddField("Total Allocated", pb::MEANING_ALLOCATED_BYTES, memory);
    AddField("Total Reserved", pb::MEANING_RESERVED_BYTES, memory);
    for (const auto& [key, value] : {std::pair{"Device Type", 1}, {"Device Id", gpu_}}) {
      AddField(key, pb::MEANING_NONE, memory);
      memory.mutable_fields()->rbegin()->set_json(std::to_string(value));
    }
    memory_ = table_.AddShape(std::move(memory));
  }

  std::string process() const { return std::to_string(1000 + gpu_); }

  void WriteStep(uint32_t step) {
    const int64_t start = job_.step_starts_[step];
    const int64_t end = job_.step_starts_[step + 1];
    pb::Shape marker =
        OnHost("user_annotation", fmt::format("ProfilerStep#{}", step + 1), pb::ROLE_STEP_MARKER);
    marker.set_step(step + 1);
    table_.Append(table_.AddShape(std::move(marker)), start, end - start, nullptr);

    host_ns_ = start + Noisy(kLoadNs);
    table_.Append(load_, start, host_ns_ - start, nullptr);
    int64_t gpu_ns = Launch(copy_call_, copy_, host_ns_, Noisy(kCopyNs));
    // When the slowest rank can be at this point. All ranks agree on it, so that each all-reduce
    // ends everywhere at once, after the last rank has joined.
    int64_t latest_ns = start + Scaled(kLoadNs + kCopyNs, kWorstNoise) + kMillisecond;
    int64_t reduced_ns = start;
    int64_t allocated = 21 * kGiB;
    for (size_t at = 0; at < kKernels; ++at) {
      const Kernel& kernel = job_.kernels_[at];
      const int64_t operator_start = host_ns_;
      gpu_ns = Launch(launch_, kernels_[kernel.name], gpu_ns, Noisy(kernel.duration_ns));
      latest_ns += Scaled(kernel.duration_ns, kWorstNoise) + 2 * kMicrosecond;
      if (at % 2 == 0) {
        allocated += at < kForwardKernels ? 9 * kGiB / 32 : -5 * kGiB / 32;
        const std::array<Value, 2> levels = {allocated, 56 * kGiB};
        table_.Append(memory_, host_ns_, 0, levels.data());
      }
      host_ns_ += Around(8 * kMicrosecond);
      table_.Append(operators_[kernel.name % operators_.size()], operator_start,
                    host_ns_ - operator_start, nullptr);
      host_ns_ += Around(5 * kMicrosecond);
      if (at > kForwardKernels && (kKernels - 1 - at) % kKernelsPerBucket == 0) {
        const int64_t joined_ns = std::max(gpu_ns, reduced_ns);
        reduced_ns = at + 1 == kKernels ? end - kMillisecond / 2 : latest_ns + kTransferNs;
        Launch(launch_, all_reduce_, joined_ns, reduced_ns - joined_ns - kMicrosecond);
      }
    }
  }

 private:
  static void AddField(const std::string& key, pb::Meaning meaning, pb::Shape& shape) {
    pb::Field& field = *shape.add_fields();
    field.set_key(key);
    field.set_meaning(meaning);
  }

  pb::Shape OnHost(const std::string& category, const std::string& name, pb::Role role) const {
    pb::Shape shape;
    shape.set_phase("X");
    shape.set_category(category);
    shape.set_name(name);
    shape.set_process(process());
    shape.set_thread(process());
    shape.set_has_start(true);
    shape.set_has_duration(true);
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
    if (role == pb::ROLE_COMMUNICATION) shape.set_collective_kind("AllReduce");
    AddField("correlation", pb::MEANING_CORRELATION, shape);
    return table_.AddShape(std::move(shape));
  }

  // Returns when the work ends.
  int64_t Launch(ShapeId call, ShapeId work, int64_t not_before_ns, int64_t duration_ns) {
    ++correlation_;
    const int64_t call_start = host_ns_ + Around(3 * kMicrosecond);
    host_ns_ = call_start + Around(6 * kMicrosecond);
    table_.Append(call, call_start, host_ns_ - call_start, &correlation_);
    const int64_t start = std::max(not_before_ns + Noisy(kMicrosecond), host_ns_);
    table_.Append(work, start, duration_ns, &correlation_);
    return start + duration_ns;
  }

  int64_t Noisy(int64_t ns) {
    return Scaled(ns, kWorstNoise - 2 * (kWorstNoise - 1) * Uniform(random_));
  }
  // The host is far less steady than the GPU.
  int64_t Around(int64_t ns) { return Scaled(ns, 0.6 + 0.8 * Uniform(random_)); }

  const Simulator& job_;
  EventTable& table_;
  const int32_t gpu_;
  std::mt19937_64 random_;
  std::vector<ShapeId> kernels_;
  std::vector<ShapeId> operators_;
  ShapeId copy_, all_reduce_, load_, launch_, copy_call_, memory_;
  Value correlation_ = 0;
  int64_t host_ns_ = 0;
};

Simulator::Simulator(SimulationOptions options) : options_(std::move(options)) {
  std::mt19937_64 random(options_.seed);
  for (size_t name = 0; name < kKernelNames; ++name) {
    kernel_names_.push_back(fmt::format(
        "void simulated::{0}_kernel<{1}, simulated::Tile<{2}, {3}>, "
        "simulated::Layout<__nv_bfloat16, "
        "{4}> >(int, simulated::Array<char*, 3>, simulated::OffsetCalculator<{1}, unsigned int>)",
        kOperators[name % kOperators.size()], 1 + name / kOperators.size(), 32 << random() % 4,
        32 << random() % 4, random() % 2 == 0));
  }
  int64_t slowest_ns = Scaled(kLoadNs + kCopyNs, kWorstNoise) + kMillisecond;
  for (size_t at = 0; at < kKernels; ++at) {
    // Most kernels are short, and a few take most of the time.
    const double size = Uniform(random);
    kernels_.push_back({static_cast<uint32_t>(at % kKernelNames),
                        40 * kMicrosecond + Scaled(1400 * kMicrosecond, size * size * size)});
    slowest_ns += Scaled(kernels_.back().duration_ns, kWorstNoise) + 2 * kMicrosecond;
  }
  step_starts_.resize(size_t{options_.steps} + 1, options_.end_ns);
  for (size_t step = options_.steps; step > 0; --step) {
    step_starts_[step - 1] =
        step_starts_[step] - slowest_ns - Scaled(kTransferNs, 1 + Uniform(random));
  }
}

size_t Simulator::captures() const {
  return size_t{options_.ranks} *
         ((size_t{options_.steps} + kStepsPerCapture - 1) / kStepsPerCapture);
}

CaptureDraft Simulator::MakeCapture(size_t index) const {
  const auto rank = static_cast<uint32_t>(index % options_.ranks);
  const auto first_step = static_cast<uint32_t>(index / options_.ranks * kStepsPerCapture);
  CaptureDraft draft;
  draft.job = options_.job;
  RankWriter writer(*this, rank, Hash(fmt::format("{} {}", options_.seed, index)), draft.table);
  for (uint32_t step = first_step; step < options_.steps && step - first_step < kStepsPerCapture;
       ++step) {
    writer.WriteStep(step);
  }
  draft.table.Settle(std::nullopt);
  draft.id = draft.table.digest();
  draft.capture.set_family(draft.id);
  draft.capture.set_rank(rank);
  draft.capture.set_rank_source(pb::RANK_SOURCE_TRACE);
  draft.capture.set_host(fmt::format("simulated-{}", rank / kGpusPerHost));
  draft.capture.set_process(writer.process());
  draft.capture.set_clock(pb::CLOCK_EPOCH);
  draft.capture.set_simulated(true);
  draft.details.set_format("simulated");
  draft.details.set_world_size(options_.ranks);
  return draft;
}

}  // namespace steptrace
