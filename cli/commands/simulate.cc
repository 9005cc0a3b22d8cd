#include <fmt/ranges.h>

#include <atomic>

#include "agent/simulation/simulator.h"
#include "cli/commands/commands.h"
#include "cli/progress_bar.h"
#include "cli/shared_flags.h"
#include "cli/terminal.h"
#include "cli/units.h"
#include "trace/parallel.h"
#include "trace/status.h"

namespace steptrace {
namespace {

absl::StatusOr<Fault> ParseFault(const std::string& text) {
  static constexpr auto kNames = std::to_array<std::string_view>(
      {"none", "gpu", "input", "link", "gc", "stage", "leak", "hang", "restart"});
  const auto* found = std::ranges::find(kNames, text);
  if (found != kNames.end()) return static_cast<Fault>(found - kNames.begin());
  return Error(Code::kInvalidArgument, "\"{}\" is not one of {}", text, fmt::join(kNames, ", "));
}

class SimulateCommand : public Command {
 public:
  Flags Declare() override {
    Flags flags = {
        {"--ranks", "N", "The number of ranks, 4 by default.", Into(options_.ranks, ParsePositive)},
        {"--steps", "N", "The number of steps, 100 by default. The last ends now.",
         Into(options_.steps, ParsePositive)},
        {"--seed", "N", "The same seed gives the same durations.", Into(options_.seed, ParseCount)},
        {"--kernels", "N", "In each step of each rank, 560 by default.",
         Into(options_.kernels, ParsePositive)},
        {"--stages", "N", "Of a pipeline, 1 by default.", Into(options_.stages, ParsePositive)},
        {"--noise", "PERCENT", "How much ranks' speeds vary, 0.5 by default.",
         Into(options_.noise, ParsePercent)},
        {"--fault", "KIND", "gpu, input, link, gc, stage, leak, hang or restart.",
         Into(options_.fault, ParseFault)},
        {"--fault-rank", "N", "The rank at fault, or one of its stage. By default the last.",
         Into(fault_rank_, ParseCount)},
        {"--fault-step", "N", "Where the fault begins. By default half way, and a leak at once.",
         Into(fault_step_, ParsePositive)},
        {"--fault-cost", "PERCENT", "What it adds to each step, 30 by default.",
         Into(options_.fault_cost, ParsePercent)},
        JobFlag("The job, \"simulated\" by default.", options_.job),
        ThreadsFlag(threads_),
    };
    AddTargetFlags(target_, flags);
    return flags;
  }

  absl::Status Run() override {
    options_.fault_rank = fault_rank_.value_or(options_.ranks - 1);
    options_.fault_step =
        fault_step_.value_or(options_.fault == Fault::kLeak ? 1 : options_.steps / 2 + 1);
    if (options_.fault == Fault::kStage) options_.stages = std::max(options_.stages, 2U);
    if (options_.fault_rank >= options_.ranks || options_.stages > options_.ranks ||
        options_.fault_step > options_.steps)
      return absl::InvalidArgumentError(
          "--fault-rank must be below --ranks, --stages at most that, and --fault-step at most "
          "--steps");
    ASSIGN_OR_RETURN(const auto connection, Connection::Open(target_, Connection::kIngest));
    options_.end_ns = NowNs() - (options_.fault == Fault::kHang ? 120 * kSecond : 0);
    const Simulator simulator(options_);
    RETURN_IF_ERROR(connection->Explain(Send(simulator, *connection->MakeUplink())));
    if (const std::optional<pb::Heartbeat> heartbeat = simulator.LastHeartbeat()) {
      Uplink last(connection->channels(),
                  {.patience = std::chrono::seconds(30), .heartbeat = [&] { return *heartbeat; }});
      RETURN_IF_ERROR(connection->Explain(last.Drain()));
    }
    Print(fmt::format("{}: stored a simulated job of {}, {} and {}.\n", options_.job,
                      Counted(options_.ranks, "rank"), Counted(options_.steps, "step"),
                      Counted(events_, "event")));
    TellNextCommand(options_.job, target_.Flag());
    return absl::OkStatus();
  }

 private:
  absl::Status Send(const Simulator& simulator, Uplink& uplink) {
    ProgressBar progress("simulating " + Counted(options_.ranks, "rank"), simulator.captures());
    RETURN_IF_ERROR(InParallel(simulator.captures(), threads_, [&](size_t index) {
      for (pb::Batch& batch : EncodeCapture(simulator.MakeCapture(index))) {
        events_ += batch.capture().size().events();
        RETURN_IF_ERROR(uplink.Send(std::move(batch), [this](const pb::Receipt& receipt) {
          if (!IsAccepted(receipt))
            refusal_.Update(absl::FailedPreconditionError(receipt.message()));
        }));
      }
      ++progress.done();
      return absl::OkStatus();
    }));
    RETURN_IF_ERROR(uplink.Drain());
    return refusal_;
  }

  SimulationOptions options_;
  std::optional<uint32_t> fault_rank_;
  std::optional<uint32_t> fault_step_;
  size_t threads_ = 1;
  Target target_;
  std::atomic<uint64_t> events_ = 0;
  absl::Status refusal_;
};

}  // namespace

std::unique_ptr<Command> MakeSimulateCommand() { return std::make_unique<SimulateCommand>(); }

}  // namespace steptrace
