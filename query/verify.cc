// Checks every record of a store, and that the records agree with each other.
#include "analysis/rollup.h"
#include "google/protobuf/util/message_differencer.h"
#include "query/answers.h"
#include "query/recomputation.h"
#include "trace/flaws.h"
#include "trace/status.h"
#include "trace/step_checks.h"
#include "trace/subtotals.h"
#include "trace/text.h"

namespace steptrace {
namespace {

constexpr int kMostProblems = 100;
constexpr size_t kStepsAtOnce = 64;

uint64_t Digest(int64_t number, const pb::JobStep::Row& row) {
  return Hash(std::to_string(number) + row.SerializeAsString());
}

class JobCheck {
 public:
  JobCheck(const Snapshot& store, const std::string& job, pb::VerifyResponse& response)
      : store_(store), job_(job), response_(response) {}

  // Fails if the store cannot be read.
  absl::Status Run() {
    ASSIGN_OR_RETURN(std::vector<pb::CaptureState> states, store_.Captures(job_));
    for (pb::CaptureState& state : states) captures_[state.id()].state.Swap(&state);
    RETURN_IF_ERROR(store_.ForEachBlockOfJob(job_, [this](uint64_t id, const pb::Block& block) {
      if (captures_.contains(id)) {
        captures_[id].devices.insert(DeviceOf(block));
      } else {
        Problem(fmt::format("a block is of capture {:016x}, which is missing", id));
      }
      return absl::OkStatus();
    }));
    RETURN_IF_ERROR(CheckRows());
    for (auto& entry : captures_) RETURN_IF_ERROR(CheckCapture(entry.second));
    return absl::OkStatus();
  }

  void Problem(std::string_view words) {
    response_.set_problem_count(response_.problem_count() + 1);
    if (response_.problems_size() < kMostProblems)
      response_.add_problems(Printable(fmt::format("{}: {}", job_, words)));
  }

 private:
  struct Capture {
    pb::CaptureState state;
    std::set<int32_t> devices;
    // Of its rows in the records of the job's steps.
    uint64_t row_digest = 0;
  };
  // What has been found of one capture.
  struct Tally {
    uint64_t events = 0;
    uint64_t steps = 0;
    uint64_t row_digest = 0;
    NameSums of_events;
    NameSums of_summaries;
    // Whether its blocks hold all the events that its figures came from.
    bool has_all_events = true;
    // Those that are still to be checked, the first last, and what has been found of that one.
    std::vector<pb::Subtotal> subtotals;
    Subtotaler subtotaler;
    uint32_t subtotalled_runs = 0;
  };

  void Problem(const Capture& capture, std::string_view words) {
    Problem(fmt::format("rank {}, capture {:016x}: {}", capture.state.capture().rank(),
                        capture.state.id(), words));
  }

  // Damage is a problem, and any other failure ends the check.
  absl::Status Note(const Capture& capture, std::string_view what, const absl::Status& status) {
    if (absl::IsCancelled(status)) return status;
    if (!status.ok()) Problem(capture, Message(Within(what, status)));
    return absl::OkStatus();
  }

  absl::Status CheckRows() {
    std::map<int64_t, pb::Rollup> folded;
    RETURN_IF_ERROR(store_.ForEachJobStep(
        job_, -kTimeLimit, kTimeLimit, [&](int64_t number, pb::JobStep& step) {
          DropOldRevisions(step);
          for (const pb::JobStep::Row& row : step.rows()) {
            const auto capture = captures_.find(row.capture_id());
            if (capture == captures_.end()) {
              Problem(fmt::format("step {} has a row of a capture that is missing", number));
              continue;
            }
            capture->second.row_digest += Digest(number, row);
            if (!capture->second.state.replaced()) Fold(row, folded[RollupOfStep(number)]);
          }
          return absl::OkStatus();
        }));
    ASSIGN_OR_RETURN(const auto entries, store_.Rollups(job_));
    for (const Snapshot::RollupEntry& entry : entries) {
      if (!entry.rollup ||
          google::protobuf::util::MessageDifferencer::Equals(*entry.rollup, folded[entry.index]))
        folded.erase(entry.index);
    }
    for (const auto& entry : folded) {
      Problem(fmt::format("the roll-up of steps {} to {} does not match them",
                          FirstStepOfRollup(entry.first), LastStepOfRollup(entry.first)));
    }
    return absl::OkStatus();
  }

  absl::Status CheckBlock(const Capture& capture, const pb::Block& block, Dictionary& dictionary,
                          Tally& tally) {
    if (block.data().empty()) return absl::OkStatus();
    response_.set_blocks(response_.blocks() + 1);
    response_.set_events(response_.events() + block.events());
    tally.events += block.events();
    ASSIGN_OR_RETURN(const BlockEvents events, DecodeBlock(block, dictionary));
    AddEvents(events, tally.of_events);
    for (const uint64_t chunk : block.chunks()) {
      ASSIGN_OR_RETURN(const pb::ShapeList* const list, dictionary.Open(chunk));
      // A reader made such events up from others, and they are not stored.
      const auto is_made_up = [](const pb::Shape& shape) {
        return shape.derived() && BearsOnFigures(shape.role());
      };
      if (!capture.state.capture().live() &&
          std::any_of(list->shapes().begin(), list->shapes().end(), is_made_up))
        tally.has_all_events = false;
    }
    return absl::OkStatus();
  }

  absl::Status CheckRun(const Capture& capture, const pb::StepRun& run, Dictionary& dictionary,
                        Tally& tally) {
    for (int position = 0; position < run.steps_size(); ++position) {
      const pb::Step& step = run.steps(position);
      tally.row_digest += Digest(step.number(), MakeRow(capture.state.id(), run, position));
      if (IsWindow(step) == capture.state.windowed())
        tally.steps += Covered(step.logged().covers());
    }
    RETURN_IF_ERROR(CheckStepRun(run));
    ASSIGN_OR_RETURN(const pb::StepDetails details, OpenDetails(run));
    RETURN_IF_ERROR(AddTotals(run, details, dictionary, tally.of_summaries));
    return CheckSubtotal(run, details, tally);
  }

  // One of which some run has expired, or has yet to come, is not used and not checked.
  static absl::Status CheckSubtotal(const pb::StepRun& run, const pb::StepDetails& details,
                                    Tally& tally) {
    if (run.steps().empty()) return absl::OkStatus();
    std::vector<pb::Subtotal>& subtotals = tally.subtotals;
    while (!subtotals.empty() && subtotals.back().sums().index() < run.index())
      subtotals.pop_back();
    if (subtotals.empty() || run.index() < subtotals.back().first_run()) return absl::OkStatus();
    const pb::Subtotal& subtotal = subtotals.back();
    if (run.index() == subtotal.first_run()) {
      tally.subtotaler = {};
      tally.subtotalled_runs = 0;
    }
    tally.subtotaler.Gather(run, details);
    ++tally.subtotalled_runs;
    if (run.index() != subtotal.sums().index() ||
        std::exchange(tally.subtotalled_runs, 0) != run.index() - subtotal.first_run() + 1)
      return absl::OkStatus();
    ASSIGN_OR_RETURN(const pb::StepDetails stored, OpenDetails(subtotal.sums()));
    if (stored.SerializeAsString() == tally.subtotaler.Details().SerializeAsString())
      return absl::OkStatus();
    return Error(Code::kDataLoss, "its subtotal does not match the runs from {} on",
                 subtotal.first_run());
  }

  absl::Status Recompute(const Capture& capture, std::vector<pb::Step>& steps,
                         Dictionary& dictionary) {
    std::vector<int64_t> wrong;
    const absl::StatusOr<uint64_t> compared = RecomputeSteps(
        store_, job_, capture.state, capture.devices, std::exchange(steps, {}), dictionary, wrong);
    response_.set_recomputed_steps(response_.recomputed_steps() + compared.value_or(0));
    for (const int64_t number : wrong)
      Problem(capture, fmt::format("the figures of step {} do not match its events", number));
    return Note(capture, "its steps cannot be recomputed", compared.status());
  }

  absl::Status CheckCapture(const Capture& capture) {
    const pb::CaptureState& state = capture.state;
    const pb::Capture& source = state.capture();
    RETURN_IF_ERROR(Note(capture, "its details", store_.Details(job_, state.id()).status()));
    RETURN_IF_ERROR(Note(capture, "its findings", store_.Findings(job_, state.id()).status()));
    Dictionary dictionary([this](uint64_t hash) { return store_.Chunk(job_, hash); });
    Tally tally = {.has_all_events = !source.logged() && IsComplete(state) &&
                                     CountOf(pb::FLAW_DETAIL_DROPPED, source.flaws()) == 0};
    ASSIGN_OR_RETURN(tally.subtotals, store_.Subtotals(job_, state.id()));
    std::ranges::reverse(tally.subtotals);
    const Interval always = {-kTimeLimit, kTimeLimit};
    for (const int32_t device : capture.devices) {
      RETURN_IF_ERROR(store_.ForEachBlock(job_, state, device, always, [&](const pb::Block& block) {
        return Note(capture, fmt::format("block {}", block.index()),
                    CheckBlock(capture, block, dictionary, tally));
      }));
    }
    // The blocks of a running process's latest steps may be on their way.
    const bool runs = source.live() && !source.ended();
    const int64_t settled_ns = runs ? state.last_run_ns() - 60 * kSecond : kTimeLimit;
    bool sampled = false;
    std::vector<pb::Step> steps;
    RETURN_IF_ERROR(store_.ForEachStepRun(job_, state, always, [&](pb::StepRun& run) {
      const absl::Status status = CheckRun(capture, run, dictionary, tally);
      RETURN_IF_ERROR(Note(capture, fmt::format("run {} of its steps", run.index()), status));
      for (pb::Step& step : *run.mutable_steps()) {
        sampled = sampled || step.summary_only();
        // Where steps have expired, nothing tells which events went with them.
        if (status.ok() && tally.has_all_events && !step.summary_only() &&
            EndNs(step) < settled_ns && state.expired_steps() == 0 &&
            !(source.live() && IsPartial(step)))
          steps.push_back(std::move(step));
      }
      return steps.size() < kStepsAtOnce ? absl::OkStatus() : Recompute(capture, steps, dictionary);
    }));
    RETURN_IF_ERROR(Recompute(capture, steps, dictionary));
    response_.set_steps(response_.steps() + tally.steps);

    if (const uint64_t events = state.events() - state.expired_events(); tally.events != events)
      Problem(capture, fmt::format("it should have {} events, and has {}", events, tally.events));
    if (tally.steps != StoredSteps(state)) {
      Problem(capture,
              fmt::format("it should have {} steps, and has {}", StoredSteps(state), tally.steps));
    }
    if (tally.row_digest != capture.row_digest)
      Problem(capture, "the index of steps does not match their summaries");
    if (!tally.has_all_events || runs || sampled || state.expired_events() > 0 ||
        state.expired_steps() > 0)
      return absl::OkStatus();
    for (const auto& [name, sum] : tally.of_summaries) {
      if (tally.of_events[name] != sum) {
        Problem(capture, fmt::format("the totals of \"{}\" do not match its events",
                                     std::get<1>(name).substr(0, 100)));
      }
    }
    return absl::OkStatus();
  }

  const Snapshot& store_;
  const std::string& job_;
  pb::VerifyResponse& response_;
  std::map<uint64_t, Capture> captures_;
};

}  // namespace

absl::StatusOr<pb::VerifyResponse> AnswerVerify(const Snapshot& store,
                                                const pb::VerifyRequest& request) {
  std::vector<pb::JobState> jobs;
  if (request.job().empty()) {
    ASSIGN_OR_RETURN(jobs, store.Jobs());
  } else {
    RETURN_IF_ERROR(JobView::Open(store, request.job(), {}).status());
    jobs.emplace_back().set_name(request.job());
  }
  pb::VerifyResponse response;
  for (const pb::JobState& job : jobs) {
    response.set_jobs(response.jobs() + 1);
    JobCheck check(store, job.name(), response);
    absl::Status status = check.Run();
    if (absl::IsCancelled(status)) return status;
    if (!status.ok()) check.Problem("it cannot be read to its end: " + Message(status));
  }
  if (!request.job().empty()) return response;
  // RocksDB checks what it reads, and this reads the rest.
  for (const Tier tier : kTiers) {
    RETURN_IF_ERROR(store.ForEachArrival(tier, {-kTimeLimit, kTimeLimit},
                                         [](const pb::Arrival&) { return absl::OkStatus(); }));
  }
  RETURN_IF_ERROR(store.Heartbeats().status());
  return response;
}

void AddPart(pb::VerifyResponse part, pb::VerifyResponse& whole) {
  whole.set_jobs(whole.jobs() + part.jobs());
  whole.set_blocks(whole.blocks() + part.blocks());
  whole.set_events(whole.events() + part.events());
  whole.set_steps(whole.steps() + part.steps());
  whole.set_recomputed_steps(whole.recomputed_steps() + part.recomputed_steps());
  whole.set_problem_count(whole.problem_count() + part.problem_count());
  for (std::string& problem : *part.mutable_problems()) {
    if (whole.problems_size() < kMostProblems) whole.add_problems(std::move(problem));
  }
}

}  // namespace steptrace
