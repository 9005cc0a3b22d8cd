// Plays a fleet of agents against a collector, with a simulated job.
//
//   fleet ADDRESSES RANKS CONNECTIONS STEPS STEPS_PER_BATCH SECONDS_PER_ROUND SCALE JOBS
//
// A step has SCALE times 2,000 events. The ranks are divided among JOBS.
// It encodes everything first, prints "ready", waits for a line on standard input, sends, and
// prints the number of events once all are acknowledged. In each round, every rank sends a batch.
#include <fmt/core.h>

#include <iostream>
#include <thread>

#include "agent/simulation/simulator.h"
#include "agent/uplink.h"
#include "cli/channel.h"
#include "trace/parallel.h"
#include "trace/status.h"

namespace steptrace {
namespace {

// Deals a capture's records into a batch for each run of steps, as a live agent would send them.
std::vector<pb::Batch> ByRun(std::vector<pb::Batch> whole) {
  std::vector<pb::Batch> batches(whole[0].capture().size().step_runs());
  std::vector<pb::Block> blocks;
  for (pb::Batch& part : whole) {
    batches[0].mutable_chunks()->MergeFrom(part.chunks());
    for (pb::StepRun& run : *part.mutable_step_runs())
      batches[run.index()].add_step_runs()->Swap(&run);
    for (pb::Block& block : *part.mutable_blocks()) blocks.push_back(std::move(block));
  }
  std::ranges::sort(blocks, {}, &pb::Block::start_ns);
  for (size_t at = 0; at < blocks.size(); ++at)
    batches[at * batches.size() / blocks.size()].add_blocks()->Swap(&blocks[at]);
  for (pb::Batch& batch : batches) {
    batch.set_job(whole[0].job());
    batch.set_capture_id(whole[0].capture_id());
  }
  *batches[0].mutable_capture() = whole[0].capture();
  return batches;
}

absl::Status Play(const std::vector<std::string>& arguments) {
  if (arguments.size() != 8) return absl::InvalidArgumentError("see the top of fleet.cc");
  const auto ranks = static_cast<uint32_t>(std::stoul(arguments[1]));
  const size_t connections = std::stoul(arguments[2]);
  const auto steps = static_cast<uint32_t>(std::stoul(arguments[3]));
  const size_t steps_per_batch = std::stoul(arguments[4]);
  const std::chrono::duration<double> round_time(std::stod(arguments[5]));

  SimulationOptions job = {.ranks = ranks, .steps = steps, .end_ns = NowNs()};
  const size_t scale = std::stoul(arguments[6]);
  job.kernels *= scale;
  const Simulator simulator(job);
  if (simulator.captures() != ranks)
    return absl::InvalidArgumentError("too many steps for one capture a rank");
  // Two blocks a batch, as an agent sends one for the GPU and one for the host.
  const EncodeOptions options = {.events_per_block = 990 * scale * steps_per_batch,
                                 .steps_per_run = steps_per_batch};
  std::vector<std::vector<pb::Batch>> of_rank(ranks);
  RETURN_IF_ERROR(InParallel(ranks, std::thread::hardware_concurrency(), [&](size_t rank) {
    of_rank[rank] = ByRun(EncodeCapture(simulator.MakeCapture(rank), options));
    for (pb::Batch& batch : of_rank[rank])
      batch.set_job(fmt::format("job-{}", rank * std::stoul(arguments[7]) / ranks));
    return absl::OkStatus();
  }));
  std::atomic<uint64_t> events = 0;
  std::vector<std::unique_ptr<Uplink>> uplinks;
  while (uplinks.size() < connections) {
    uplinks.push_back(std::make_unique<Uplink>(
        OpenChannels(arguments[0]), Uplink::Options{.patience = std::chrono::seconds(10)}));
    RETURN_IF_ERROR(uplinks.back()->Drain());
  }
  std::cout << "ready" << std::endl;
  std::cin.get();

  const auto start = std::chrono::steady_clock::now();
  for (size_t round = 0; round < of_rank[0].size(); ++round) {
    for (size_t rank = 0; rank < ranks; ++rank) {
      const size_t agent = rank * connections / ranks;
      // Agents are spread evenly over the round.
      std::this_thread::sleep_until(start +
                                    round_time * (round * connections + agent) / connections);
      pb::Batch& batch = of_rank[rank].at(round);
      uint64_t count = 0;
      for (const pb::Block& block : batch.blocks()) count += block.events();
      RETURN_IF_ERROR(
          uplinks[agent]->Send(std::move(batch), [&events, count](const pb::Receipt& receipt) {
            if (IsAccepted(receipt)) events += count;
          }));
    }
  }
  for (const auto& uplink : uplinks) RETURN_IF_ERROR(uplink->Drain());
  std::cout << events << std::endl;
  return absl::OkStatus();
}

}  // namespace
}  // namespace steptrace

int main(int argc, char** argv) {
  const absl::Status status = steptrace::Play({argv + 1, argv + argc});
  if (!status.ok()) std::cerr << status << '\n';
  return status.ok() ? 0 : 1;
}
