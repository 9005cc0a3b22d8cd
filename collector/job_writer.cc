#include "collector/job_writer.h"

#include <algorithm>
#include <limits>

#include "analysis/rollup.h"
#include "analysis/roster.h"
#include "collector/index_ranges.h"
#include "collector/notable_times.h"
#include "trace/status.h"
#include "trace/step_details.h"

namespace steptrace {
namespace {

constexpr uint32_t kNoIndex = std::numeric_limits<uint32_t>::max();

void CountIncidents(const pb::Findings& findings, IncidentCounts& counts) {
  for (const pb::Finding& finding : findings.findings()) {
    if (!finding.has_incident()) continue;
    const auto* kind = std::ranges::find(kIncidentKinds, finding.incident().kind());
    ++counts[kind == kIncidentKinds.end() ? 0 : kind - kIncidentKinds.begin()];
  }
}

pb::Receipt DuplicateReceipt(const pb::Batch& batch, const pb::CaptureState& state) {
  const pb::Capture& sent = batch.capture();
  const pb::Capture& stored = state.capture();
  if (state.expired_events() > 0 || state.expired_steps() > 0) {
    return MakeReceipt(pb::Receipt::OUTCOME_DUPLICATE,
                       "it was stored before, and what has expired of it does not come back. "
                       "Import it as another --job");
  }
  if (!HasFirmRank(sent) || (HasFirmRank(stored) && stored.rank() == sent.rank())) {
    return MakeReceipt(pb::Receipt::OUTCOME_DUPLICATE);
  }
  return MakeReceipt(pb::Receipt::OUTCOME_DUPLICATE,
                     fmt::format("a trace counts once in a job, so it keeps the rank that it was "
                                 "first stored with and does not become rank {}",
                                 sent.rank()));
}

template <typename Record>
void List(const pb::CaptureState& state, const Record& record, pb::Arrival::Records& records) {
  records.add_capture_ids(state.id());
  records.add_starts_ns(record.start_ns());
  records.add_indexes(record.index());
}

void NoteSteps(const pb::StepRun& run, bool is_new, pb::CaptureState& state) {
  state.set_first_run_ns(std::min(state.first_run_ns(), run.start_ns()));
  state.set_last_run_ns(std::max(state.last_run_ns(), run.start_ns()));
  for (const pb::Group& group : run.groups())
    AddToGroup(group.name(), group.point_to_point(), group.bytes(), *state.mutable_groups());
  if (run.steps().empty()) return;
  // Time windows count only until there is a step.
  const bool of_windows = IsWindow(run.steps(0));
  if (of_windows && state.steps() > 0 && !state.windowed()) return;
  if (state.steps() == 0 || state.windowed() != of_windows) {
    state.set_first_step(run.steps(0).number());
    state.set_last_step(run.steps(0).number());
    state.set_windowed(of_windows);
    state.clear_steps();
    state.clear_expired_steps();
  }
  if (is_new) state.set_steps(state.steps() + run.steps_size());
  auto& devices = *state.mutable_devices();
  for (const pb::Step& step : run.steps()) {
    if (step.has_logged())
      state.set_covered_steps(state.covered_steps() + Covered(step.logged().covers()));
    state.set_widest_cover(std::max(state.widest_cover(), step.logged().covers()));
    state.set_first_step(std::min(state.first_step(), step.number()));
    state.set_last_step(std::max(state.last_step(), step.number()));
    state.set_run_reach_ns(std::max(state.run_reach_ns(), EndNs(step) - run.start_ns()));
    for (const pb::DeviceFigures& device : step.devices()) {
      if (devices.size() >= kMostDevices ||
          std::binary_search(devices.begin(), devices.end(), DeviceOf(device)))
        continue;
      devices.Add(DeviceOf(device));
      std::sort(devices.begin(), devices.end());
    }
  }
}

}  // namespace

pb::Receipt MakeReceipt(pb::Receipt::Outcome outcome, std::string message) {
  pb::Receipt receipt;
  receipt.set_outcome(outcome);
  receipt.set_message(std::move(message));
  return receipt;
}

absl::StatusOr<std::unique_ptr<JobWriter>> JobWriter::Load(const Snapshot& store, std::string job,
                                                           const Limits& limits) {
  std::unique_ptr<JobWriter> writer(new JobWriter(std::move(job), limits));
  const absl::StatusOr<pb::JobState> stored = store.Job(writer->job_);
  if (!absl::IsNotFound(stored.status())) RETURN_IF_ERROR(stored.status());
  writer->state_ = stored.value_or(pb::JobState());
  writer->state_.set_name(writer->job_);
  ASSIGN_OR_RETURN(std::vector<pb::CaptureState> captures, store.Captures(writer->job_));
  for (pb::CaptureState& state : captures) {
    const uint64_t id = state.id();
    writer->Remember(writer->captures_[id] = std::move(state));
  }
  ASSIGN_OR_RETURN(const auto rollups, store.Rollups(writer->job_));
  for (const Snapshot::RollupEntry& entry : rollups) {
    if (!entry.rollup) writer->stale_rollups_[entry.index] = 0;
  }
  return writer;
}

void JobWriter::Remember(pb::CaptureState& state) {
  families_[state.capture().family()].push_back(&state);
  holds_real_data_ = holds_real_data_ || !state.capture().simulated();
  ranks_are_firm_ = ranks_are_firm_ && HasFirmRank(state.capture());
}

absl::StatusOr<bool> JobWriter::HasChunk(uint64_t hash, const Snapshot& store) {
  if (known_chunks_.contains(hash)) return true;
  const absl::Status status = store.Chunk(job_, hash).status();
  if (absl::IsNotFound(status)) return false;
  RETURN_IF_ERROR(status);
  known_chunks_.insert(hash);
  return true;
}

absl::StatusOr<std::optional<uint64_t>> JobWriter::FindMissingChunk(const pb::Batch& batch,
                                                                    const Snapshot& store) {
  std::vector<uint64_t> used;
  for (const pb::Block& block : batch.blocks()) used.append_range(block.chunks());
  for (const pb::StepRun& run : batch.step_runs()) used.append_range(run.chunks());
  for (const uint64_t hash : used) {
    const auto is_it = [hash](const pb::Chunk& chunk) { return chunk.hash() == hash; };
    if (std::any_of(batch.chunks().begin(), batch.chunks().end(), is_it)) continue;
    ASSIGN_OR_RETURN(const bool stored, HasChunk(hash, store));
    if (!stored) return hash;
  }
  return std::nullopt;
}

absl::StatusOr<pb::Receipt> JobWriter::Add(const pb::Batch& batch, int64_t arrival_ns,
                                           const Snapshot& store, Changes& changes) {
  const auto known = captures_.find(batch.capture_id());
  bool added = known == captures_.end();
  if (added && !batch.has_capture()) {
    return MakeReceipt(pb::Receipt::OUTCOME_OUT_OF_CONTEXT,
                       fmt::format("capture {:016x} is not in this store", batch.capture_id()));
  }
  if (added && captures_.size() >= size_t{8} * limits_.ranks) {
    return MakeReceipt(
        pb::Receipt::OUTCOME_INVALID,
        fmt::format("{} has {} traces and processes, which is the limit: eight times "
                    "--max-ranks",
                    job_, captures_.size()));
  }
  if (added && batch.capture().simulated() && holds_real_data_) {
    return MakeReceipt(
        pb::Receipt::OUTCOME_INVALID,
        fmt::format("{} is a real job. Give the simulated one another name with --job", job_));
  }
  ASSIGN_OR_RETURN(const std::optional<uint64_t> missing, FindMissingChunk(batch, store));
  if (missing) {
    return MakeReceipt(pb::Receipt::OUTCOME_OUT_OF_CONTEXT,
                       fmt::format("dictionary chunk {:016x} is not in this store", *missing));
  }

  pb::CaptureState& state = added ? AddCapture(batch, changes) : known->second;
  if (!added && batch.capture().live()) added = ReviseCapture(batch, state, changes);
  const uint64_t bytes_before = state.bytes();
  for (const pb::Chunk& chunk : batch.chunks()) {
    ASSIGN_OR_RETURN(const bool stored, HasChunk(chunk.hash(), store));
    if (stored) continue;
    known_chunks_.insert(chunk.hash());
    changes.PutChunk(job_, chunk);
    state.set_bytes(state.bytes() + chunk.data().size());
    arrival_ns_ = arrival_ns;
    changed_captures_.insert(&state);
  }
  for (const pb::Block& block : batch.blocks()) added |= AddBlock(block, state, changes);
  for (const pb::StepRun& run : batch.step_runs()) {
    ASSIGN_OR_RETURN(const bool stored, AddRun(run, store, state, changes));
    added |= stored;
  }
  for (const pb::Findings& findings : batch.findings())
    added |= AddFindings(findings, state, changes);
  news_.bytes += state.bytes() - bytes_before;
  if (!added) return DuplicateReceipt(batch, state);
  if (state.first_arrival_ns() == 0) state.set_first_arrival_ns(arrival_ns);
  state.set_last_arrival_ns(arrival_ns_ = arrival_ns);
  changed_captures_.insert(&state);
  return MakeReceipt(pb::Receipt::OUTCOME_STORED);
}

pb::CaptureState& JobWriter::AddCapture(const pb::Batch& batch, Changes& changes) {
  pb::CaptureState& state = captures_[batch.capture_id()];
  state.set_id(batch.capture_id());
  *state.mutable_capture() = batch.capture();
  changes.PutDetails(job_, state.id(), batch.details());
  for (pb::CaptureState* relative : families_[state.capture().family()]) {
    if (Replaces(*relative, state)) state.set_replaced(true);
    if (!Replaces(state, *relative) || relative->replaced()) continue;
    relative->set_replaced(true);
    changed_captures_.insert(relative);
    replaced_.push_back(relative);
  }
  Remember(state);
  news_.captures.push_back(&state);
  AddFlaws(state.capture().flaws(), news_.flaws);
  return state;
}

bool JobWriter::ReviseCapture(const pb::Batch& batch, pb::CaptureState& state, Changes& changes) {
  const pb::Capture& sent = batch.capture();
  pb::Capture& stored = *state.mutable_capture();
  if (!stored.live() || sent.revision() <= stored.revision()) return false;
  for (const pb::FlawCount& flaw : sent.flaws()) {
    const uint64_t before = CountOf(flaw.flaw(), stored.flaws());
    AddFlaw(flaw.flaw(), flaw.count() - std::min(before, flaw.count()), news_.flaws);
  }
  stored.set_revision(sent.revision());
  stored.set_end_ns(std::max(stored.end_ns(), sent.end_ns()));
  stored.set_ended(sent.ended());
  *stored.mutable_flaws() = sent.flaws();
  if (batch.has_details()) changes.PutDetails(job_, state.id(), batch.details());
  return true;
}

bool JobWriter::AddBlock(const pb::Block& block, pb::CaptureState& state, Changes& changes) {
  const uint32_t limit = state.capture().has_size() ? state.capture().size().blocks() : kNoIndex;
  if (block.index() >= limit || !InsertIndex(block.index(), *state.mutable_block_ranges()))
    return false;
  changes.PutBlock(job_, state, block);
  pb::Arrival::Records& listed = *arrival_.mutable_blocks();
  List(state, block, listed);
  listed.add_devices(DeviceOf(block));
  listed.add_lengths_ns(block.end_ns() - block.start_ns());
  listed.add_events(block.events());
  listed.add_bytes(static_cast<uint32_t>(block.data().size()));
  state.set_events(state.events() + block.events());
  state.set_bytes(state.bytes() + block.data().size());
  news_.events += block.events();
  const int64_t reach_ns = block.end_ns() - block.start_ns();
  if (block.has_gpu()) {
    state.set_gpu_block_reach_ns(std::max(state.gpu_block_reach_ns(), reach_ns));
  } else {
    state.set_host_block_reach_ns(std::max(state.host_block_reach_ns(), reach_ns));
  }
  return true;
}

absl::StatusOr<bool> JobWriter::Revises(const pb::StepRun& run, const pb::CaptureState& state,
                                        const Snapshot& store) {
  if (run.revision() == 0) return false;
  const auto improves = [&](const pb::StepRun& old) {
    const auto same_number = [](const pb::Step& a, const pb::Step& b) {
      return a.number() == b.number();
    };
    return run.revision() > old.revision() && run.start_ns() == old.start_ns() &&
           std::equal(run.steps().begin(), run.steps().end(), old.steps().begin(),
                      old.steps().end(), same_number);
  };
  const auto uncommitted =
      std::find_if(news_.runs.rbegin(), news_.runs.rend(), [&](const JobNews::Run& other) {
        return other.capture == &state && other.run->index() == run.index();
      });
  if (uncommitted != news_.runs.rend()) return improves(*uncommitted->run);
  const absl::StatusOr<pb::StepRun> stored =
      store.StepRun(job_, state, run.start_ns(), run.index());
  if (absl::IsNotFound(stored.status())) return false;
  RETURN_IF_ERROR(stored.status());
  return improves(*stored);
}

absl::StatusOr<bool> JobWriter::AddRun(const pb::StepRun& run, const Snapshot& store,
                                       pb::CaptureState& state, Changes& changes) {
  if (state.run_ranges().empty()) {
    state.set_first_run_ns(run.start_ns());
    state.set_last_run_ns(run.start_ns());
  }
  if (state.capture().logged()) return AddLoggedRun(run, state, changes);
  const uint32_t limit = state.capture().has_size() ? state.capture().size().step_runs() : kNoIndex;
  if (run.index() >= limit) return false;
  const bool is_new = InsertIndex(run.index(), *state.mutable_run_ranges());
  if (!is_new) {
    ASSIGN_OR_RETURN(const bool revises, Revises(run, state, store));
    if (!revises) return false;
    news_.rewrote_history = true;
  }
  StoreRun(run, is_new, state, changes);
  return true;
}

bool JobWriter::AddLoggedRun(const pb::StepRun& run, pb::CaptureState& state, Changes& changes) {
  const size_t runs_before = news_.runs.size();
  InsertIndexes(run.index(), run.steps_size(), *state.mutable_run_ranges(),
                [&](int begin, int end) {
                  if (end - begin == run.steps_size()) return StoreRun(run, true, state, changes);
                  pb::StepRun& part = news_.trimmed_runs.emplace_back();
                  part.set_index(run.index() + begin);
                  part.mutable_steps()->Add(run.steps().begin() + begin, run.steps().begin() + end);
                  part.set_start_ns(run.start_ns());
                  part.set_checksum(Hash(""));
                  StoreRun(part, true, state, changes);
                });
  return news_.runs.size() > runs_before;
}

bool JobWriter::AddFindings(const pb::Findings& findings, pb::CaptureState& state,
                            Changes& changes) {
  bool added = false;
  InsertIndexes(findings.index(), findings.findings_size(), *state.mutable_finding_ranges(),
                [&](int begin, int end) {
                  pb::Findings part;
                  part.set_index(findings.index() + begin);
                  part.mutable_findings()->Add(findings.findings().begin() + begin,
                                               findings.findings().begin() + end);
                  changes.PutFindings(job_, state.id(), part);
                  AddIncidents(part, state, notable_);
                  CountIncidents(part, news_.incidents);
                  state.set_bytes(state.bytes() + part.GetCachedSize());
                  added = true;
                });
  return added;
}

void JobWriter::StoreRun(const pb::StepRun& run, bool is_new, pb::CaptureState& state,
                         Changes& changes) {
  const size_t bytes = changes.PutStepRun(job_, state, run);
  if (is_new) {
    state.set_bytes(state.bytes() + bytes);
    List(state, run, *arrival_.mutable_runs());
  }
  AddSlowSteps(run, state, notable_);
  const std::pair before(IsRank(state), state.windowed());
  NoteSteps(run, is_new, state);
  if (before != std::pair(IsRank(state), state.windowed())) news_.captures.push_back(&state);
  for (int position = 0; position < run.steps_size(); ++position) {
    *new_rows_[run.steps(position).number()].add_rows() = MakeRow(state.id(), run, position);
  }
  news_.runs.push_back({&state, &run});
}

pb::CaptureState* JobWriter::FindCapture(uint64_t id) {
  const auto found = captures_.find(id);
  return found == captures_.end() ? nullptr : &found->second;
}

void JobWriter::MarkStale(int64_t rollup_index, int64_t now_ns, Changes& changes) {
  if (stale_rollups_.insert_or_assign(rollup_index, now_ns).second)
    changes.MarkRollupStale(job_, rollup_index);
}

void JobWriter::ListArrival(int64_t arrival_ns, Changes& changes) {
  if (state_.arrivals() == 0) state_.set_first_arrival_ns(arrival_ns);
  state_.set_last_arrival_ns(arrival_ns);
  state_.set_arrivals(state_.arrivals() + 1);
  const IntervalSet notable(std::exchange(notable_, {}));
  for (const Interval times : notable.pieces()) {
    changes.PutNotable(job_, times);
    arrival_.add_notable_ends_ns(times.end);
    state_.set_notable_reach_ns(std::max(state_.notable_reach_ns(), times.Length()));
  }
  changes.PutJob(state_);
  arrival_.set_job(job_);
  arrival_.set_job_first_arrival_ns(state_.first_arrival_ns());
  arrival_.set_arrival_ns(arrival_ns);
  arrival_.set_serial(state_.arrivals());
  changes.PutArrival(Tier::kEvents, std::exchange(arrival_, {}));
}

absl::StatusOr<JobNews> JobWriter::Finish(const Snapshot& store, Changes& changes) {
  for (const auto& [step, rows] : std::exchange(new_rows_, {})) {
    changes.AddRows(job_, step, rows);
    MarkStale(RollupOfStep(step), arrival_ns_, changes);
  }
  for (const pb::CaptureState* gone : std::exchange(replaced_, {})) {
    news_.rewrote_history = true;
    ASSIGN_OR_RETURN(const auto rollups, store.Rollups(job_));
    for (const Snapshot::RollupEntry& entry : rollups) {
      if (entry.index >= RollupOfStep(gone->first_step()) &&
          entry.index <= RollupOfStep(gone->last_step())) {
        MarkStale(entry.index, arrival_ns_, changes);
      }
    }
  }
  if (!changed_captures_.empty()) ListArrival(arrival_ns_, changes);
  for (const pb::CaptureState* state : std::exchange(changed_captures_, {}))
    changes.PutCapture(job_, *state);
  return std::exchange(news_, {});
}

absl::Status JobWriter::Fold(int64_t quiet_since_ns, const Snapshot& store, Changes& changes) {
  for (auto stale = stale_rollups_.begin(); stale != stale_rollups_.end();) {
    if (stale->second > quiet_since_ns) {
      ++stale;
      continue;
    }
    pb::Rollup rollup;
    RETURN_IF_ERROR(
        store.ForEachJobStep(job_, FirstStepOfRollup(stale->first), LastStepOfRollup(stale->first),
                             [&](int64_t, pb::JobStep& step) {
                               DropOldRevisions(step);
                               for (const pb::JobStep::Row& row : step.rows()) {
                                 const auto capture = captures_.find(row.capture_id());
                                 if (capture != captures_.end() && !capture->second.replaced())
                                   steptrace::Fold(row, rollup);
                               }
                               return absl::OkStatus();
                             }));
    changes.PutRollup(job_, stale->first, rollup);
    stale = stale_rollups_.erase(stale);
  }
  return absl::OkStatus();
}

std::vector<pb::CaptureState> JobWriter::Captures() const {
  std::vector<pb::CaptureState> captures;
  captures.reserve(captures_.size());
  for (const auto& entry : captures_) captures.push_back(entry.second);
  return captures;
}

}  // namespace steptrace
