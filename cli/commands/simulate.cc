#include <atomic>

#include "agent/importer.h"
#include "agent/simulator.h"
#include "cli/commands/commands.h"
#include "cli/progress_bar.h"
#include "cli/shared_flags.h"
#include "cli/terminal.h"
#include "cli/units.h"
#include "trace/status.h"

namespace steptrace {
namespace {

class SimulateCommand : public Command {
 public:
  Flags Declare() override {
    Flags flags = {
        {"--ranks", "N", "The number of ranks, 4 by default.", Into(options_.ranks, ParsePositive)},
        {"--steps", "N", "The number of steps, 100 by default. The last ends now.",
         Into(options_.steps, ParsePositive)},
        {"--seed", "N", "The same seed gives the same durations.", Into(options_.seed, ParseCount)},
        JobFlag("The job, \"simulated\" by default.", options_.job),
        ThreadsFlag(threads_),
    };
    AddTargetFlags(target_, flags);
    return flags;
  }

  absl::Status Run() override {
    ASSIGN_OR_RETURN(const auto connection, Connection::Open(target_, Connection::kIngest));
    options_.end_ns = NowNs();
    RETURN_IF_ERROR(connection->Explain(Send(*connection->MakeUplink())));
    Print(fmt::format("{}: stored a simulated job of {}, {} and {}.\n", options_.job,
                      Counted(options_.ranks, "rank"), Counted(options_.steps, "step"),
                      Counted(events_, "event")));
    TellNextCommand(options_.job, target_.Flag());
    return absl::OkStatus();
  }

 private:
  absl::Status Send(Uplink& uplink) {
    const Simulator simulator(options_);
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
  size_t threads_ = 1;
  Target target_;
  std::atomic<uint64_t> events_ = 0;
  absl::Status refusal_;
};

}  // namespace

std::unique_ptr<Command> MakeSimulateCommand() { return std::make_unique<SimulateCommand>(); }

}  // namespace steptrace
