// One process that has handed over its ring, from then until all that it wrote is in the spool.
#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "agent/live/live_capture.h"
#include "agent/live/process_end.h"
#include "agent/live/process_gpus.h"
#include "agent/live/pulse.h"
#include "agent/live/ring_reader.h"

namespace steptrace {

struct LiveOptions {
  std::string host;
  // For processes that name no job.
  std::string default_job;
  KernelKinds kinds;
  // No user has a prefix.
  bool trust_names = false;
  // What the names of the user's jobs must start with.
  std::string job_prefix;

  // A sound name with that start, whatever the process says.
  std::string OwnJob(std::string_view job) const;
};

// Its progress is saved in the ring along with each flush's batches, before those go to the spool,
// and the ring lets go of events only after that. So whenever an agent dies, the next one sends
// each event once. Not thread-safe.
class ProbedProcess {
 public:
  using Clock = std::chrono::steady_clock;

  // `options` must outlive the result. Fails if `memory` is not a ring that it can read.
  static absl::StatusOr<std::unique_ptr<ProbedProcess>> Attach(const File& memory,
                                                               const File& socket,
                                                               const LiveOptions& options);
  ~ProbedProcess();

  // Takes its new events, and if `flush`, spools the steps that are complete. Past the spool's cap
  // it spools only their figures, and at a quarter more, nothing.
  absl::Status Pump(bool connected, bool flush, GpuMonitor& monitor, Spool& spool);
  // Whether it has ended, and all is in the spool.
  bool finished() const { return finished_; }

  pb::RankHeartbeat Heartbeat();
  LiveCapture& capture() { return capture_; }
  // Its value of STEPTRACE_RUN.
  const std::string& run() const { return run_; }
  // A process with neither a rank nor a step may be only a launcher.
  bool is_rank() {
    return pulse_.steps() > 0 || header_.step_start_ns != 0 ||
           capture_.progress().capture().rank_source() != pb::RANK_SOURCE_NONE;
  }
  bool failed() const { return failed_; }

 private:
  ProbedProcess(ring::Memory* memory, const File& socket, const LiveOptions& options);

  void ReadTags();
  Moment ReadMoment();
  // Adds the step and the span that the process died in.
  void AddOpenStep(const Moment& moment);
  // False while the kernel may yet say how it ended.
  bool ExplainEnd(const Moment& moment);
  // The open step, or else the last.
  std::optional<int64_t> CurrentStep(const Moment& moment);
  void SaveProgress();

  ring::Memory* const memory_;
  const ring::Header& header_;
  const LiveOptions& options_;
  const PeerProcess peer_;
  LiveCapture capture_;
  ring::Reader reader_;
  ProcessGpus gpus_;
  Pulse pulse_;
  uint32_t world_size_ = 0;
  int64_t stall_ns_ = 0;
  std::vector<uint64_t> tags_ = {0};
  std::string run_;
  // The probe's clock, and when that was first read.
  int64_t probe_now_ns_ = 0;
  Clock::time_point probe_now_read_;
  std::optional<Clock::time_point> disconnected_;
  bool explained_ = false;
  bool failed_ = false;
  bool finished_ = false;
};

}  // namespace steptrace
