// Turns the events of a running process into batches, stretch by stretch.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "agent/live/backlog.h"
#include "agent/live/live_shapes.h"
#include "agent/live/step_sampler.h"
#include "agent/spool.h"
#include "steptrace/v1/progress.pb.h"
#include "trace/capture_encoder.h"
#include "trace/subtotals.h"

namespace steptrace {

// Whose events they are.
struct ProcessDescription {
  std::string job;
  std::optional<uint32_t> rank;
  uint32_t restarts = 0;
  std::string host;
  std::string process;
  int64_t start_ns = 0;
  // Events are kept for one step in this many, and for slow ones.
  uint32_t one_in = 1;
  pb::CaptureDetails details;
};

// Not thread-safe.
class LiveCapture {
 public:
  // `progress` is empty, or what an earlier agent saved. It may be forged.
  LiveCapture(uint64_t id, pb::Progress progress, NameSource names, KernelKinds kinds);

  // Call it before the first flush. After the first batch, only the details can change.
  void Describe(ProcessDescription description);

  // An event that is not within `times`, or cannot be true, is counted and left out.
  void Add(const ring::Event& event, uint64_t position, Interval times);
  void NoteLoss(pb::Flaw flaw, uint64_t count);
  pb::Finding& AddIncident(std::string kind, std::string message, int64_t time_ns,
                           std::optional<int64_t> step);

  // Encodes all that is complete, and returns whether there was any. The batches are then in
  // `progress()`. `position` is that of the next event.
  bool Flush(const Moment& moment, uint64_t position, bool with_events);
  // Moves those batches to the spool. If that fails, the rest wait for the next call.
  absl::Status MoveTo(Spool& spool);

  // The collector lacks what was sent before, so later batches must not depend on it.
  void StartAfresh();

  const Backlog& backlog() const { return backlog_; }
  pb::Progress& progress() { return progress_; }
  uint64_t id() const { return id_; }

 private:
  void Encode(Stretch stretch, bool with_events, CaptureRecords& records);
  // The times whose events are kept, if not all are.
  std::optional<IntervalSet> Sample(std::vector<pb::Step>& steps);

  const uint64_t id_;
  pb::Progress progress_;
  const NameSource names_;
  const KernelKinds kinds_;
  Backlog backlog_;
  std::unique_ptr<LiveShapes> shapes_;
  uint32_t one_in_ = 1;
  StepSampler sampler_;
  Subtotaler subtotaler_;
  pb::CaptureDetails details_;
  bool details_changed_ = true;
  std::vector<pb::Finding> findings_;
};

}  // namespace steptrace
