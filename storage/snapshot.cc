#include "storage/snapshot.h"

#include "storage/database.h"
#include "trace/erase_if.h"
#include "trace/status.h"
#include "trace/wire_field.h"

namespace steptrace {
namespace {

absl::Status Closed() { return absl::InternalError("the store is closed after a failure"); }
absl::Status Missing() { return absl::NotFoundError("a record is missing from the store"); }

absl::Status Parse(std::string_view bytes, google::protobuf::MessageLite& record) {
  if (record.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) return absl::OkStatus();
  return Error(Code::kDataLoss, "a stored {} is damaged", record.GetTypeName());
}

// The starts of the records that can touch `times`, given the longest of them.
Interval StartsThatReach(Interval times, int64_t reach_ns) {
  const int64_t from = std::clamp(times.start, -kTimeLimit, kTimeLimit);
  return {from - std::min(reach_ns, from + kTimeLimit), times.end};
}

}  // namespace

Snapshot::Snapshot(std::shared_lock<std::shared_mutex> lock, const Database* database,
                   Readers& readers, const Reader* reader)
    : lock_(std::move(lock)), database_(database), readers_(readers), reader_(reader) {
  if (reader_ != nullptr) number_ = readers_.Add(*reader_);
  if (database_ != nullptr) snapshot_ = database_->db().GetSnapshot();
}

Snapshot::~Snapshot() {
  if (snapshot_ != nullptr) database_->db().ReleaseSnapshot(snapshot_);
  if (reader_ != nullptr) readers_.Remove(number_);
}

absl::Status Snapshot::CheckWanted() const {
  if (reader_ == nullptr || !reader_->cancelled || reads_++ % 16 != 0) return absl::OkStatus();
  const std::lock_guard lock(asking_);
  return reader_->cancelled() ? absl::CancelledError("the query was cancelled") : absl::OkStatus();
}

std::optional<uint32_t> Snapshot::Away(std::string_view key) const {
  if (reader_ == nullptr || reader_->elsewhere == nullptr || !reader_->partitions ||
      !std::ranges::contains(kJobKinds, static_cast<KeyKind>(key[0])))
    return std::nullopt;
  const std::optional<uint32_t> partition = PartitionOfKey(key, reader_->partitions->count);
  return partition && reader_->partitions->numbers.contains(*partition) ? std::nullopt : partition;
}

absl::StatusOr<std::string> Snapshot::Get(const Key& key) const {
  if (const std::optional<uint32_t> partition = Away(key.bytes())) {
    absl::StatusOr<std::string> found = Missing();
    RETURN_IF_ERROR(reader_->elsewhere->Scan(*partition, {key.bytes(), key.bytes() + '\0'},
                                             [&](std::string_view, std::string_view value) {
                                               found = std::string(value);
                                               return absl::OkStatus();
                                             }));
    return found;
  }
  if (database_ == nullptr) return Closed();
  RETURN_IF_ERROR(CheckWanted());
  rocksdb::ReadOptions options;
  options.snapshot = snapshot_;
  std::string value;
  const rocksdb::Status status =
      database_->db().Get(options, database_->FamilyOf(key.bytes()), key.bytes(), &value);
  if (status.IsNotFound()) return Missing();
  RETURN_IF_ERROR(FromRocksDb(status));
  return value;
}

absl::Status Snapshot::Scan(const Key& first, const Key& last,
                            Visitor<std::string_view, std::string_view> visit) const {
  const KeyRange keys = {first.bytes(), last.End()};
  const std::optional<uint32_t> partition = Away(keys.first);
  return partition ? reader_->elsewhere->Scan(*partition, keys, visit) : ForEachEntry(keys, visit);
}

absl::Status Snapshot::ForEachEntry(const KeyRange& keys,
                                    Visitor<std::string_view, std::string_view> visit) const {
  if (database_ == nullptr) return Closed();
  if (keys.first >= keys.after) return absl::OkStatus();
  const rocksdb::Slice bound(keys.after);
  rocksdb::ReadOptions options;
  options.snapshot = snapshot_;
  options.iterate_upper_bound = &bound;
  const std::unique_ptr<rocksdb::Iterator> cursor(
      database_->db().NewIterator(options, database_->FamilyOf(keys.first)));
  for (cursor->Seek(keys.first); cursor->Valid(); cursor->Next()) {
    RETURN_IF_ERROR(CheckWanted());
    RETURN_IF_ERROR(visit(cursor->key().ToStringView(), cursor->value().ToStringView()));
  }
  return FromRocksDb(cursor->status());
}

template <typename Record>
absl::StatusOr<Record> Snapshot::One(const Key& key) const {
  ASSIGN_OR_RETURN(const std::string bytes, Get(key));
  Record record;
  RETURN_IF_ERROR(Parse(bytes, record));
  return record;
}

template <typename Record>
absl::StatusOr<std::vector<Record>> Snapshot::All(const Key& prefix) const {
  std::vector<Record> records;
  RETURN_IF_ERROR(Scan(prefix, prefix, [&](std::string_view /*key*/, std::string_view value) {
    return Parse(value, records.emplace_back());
  }));
  return records;
}

template <typename Record, typename Visit>
absl::Status Snapshot::ScanTimes(Key device, uint64_t capture_id, Interval starts,
                                 Visit visit) const {
  Record record;
  const Key first = Key(device).Signed(starts.start);
  return Scan(first, device.Signed(starts.end), [&](std::string_view key, std::string_view value) {
    if (Key::CaptureId(key) != capture_id) return absl::OkStatus();
    RETURN_IF_ERROR(Parse(value, record));
    return visit(record);
  });
}

absl::StatusOr<std::vector<pb::JobState>> Snapshot::Jobs() const {
  const Key prefix(KeyKind::kJob);
  ASSIGN_OR_RETURN(std::vector<pb::JobState> jobs, All<pb::JobState>(prefix));
  std::erase_if(jobs, [this](const pb::JobState& job) { return !IsHere(job.name()); });
  if (reader_ != nullptr && reader_->elsewhere != nullptr) {
    RETURN_IF_ERROR(reader_->elsewhere->ScanAll({prefix.bytes(), prefix.End()},
                                                [&](std::string_view, std::string_view value) {
                                                  return Parse(value, jobs.emplace_back());
                                                }));
  }
  std::erase_if(jobs, [this](const pb::JobState& job) { return !MaySee(job.name()); });
  return jobs;
}

absl::StatusOr<pb::JobState> Snapshot::Job(std::string_view job) const {
  if (!Sees(job)) return Missing();
  return One<pb::JobState>(Key(KeyKind::kJob, job));
}

// A team sees its own agents, and of others only those that run its jobs.
absl::StatusOr<std::vector<pb::Heartbeat>> Snapshot::Heartbeats() const {
  ASSIGN_OR_RETURN(auto agents, All<pb::Heartbeat>(Key(KeyKind::kHeartbeat)));
  for (pb::Heartbeat& agent : agents) {
    EraseIf(*agent.mutable_ranks(),
            [this](const pb::RankHeartbeat& rank) { return !MaySee(rank.job()); });
  }
  std::erase_if(agents, [this](const pb::Heartbeat& agent) {
    return (agent.ranks().empty() && !MaySee(agent.agent())) ||
           (reader_ != nullptr && reader_->partitions &&
            !reader_->partitions->numbers.contains(agent.partition()));
  });
  return agents;
}

absl::StatusOr<std::optional<pb::Membership>> Snapshot::Membership() const {
  ASSIGN_OR_RETURN(const auto found, All<pb::Membership>(Key(KeyKind::kMembership)));
  return found.empty() ? std::nullopt : std::optional(found[0]);
}

absl::StatusOr<std::vector<pb::Holding>> Snapshot::Holdings() const {
  return All<pb::Holding>(Key(KeyKind::kHolding));
}

absl::StatusOr<std::vector<pb::CaptureState>> Snapshot::Captures(std::string_view job) const {
  if (!Sees(job)) return std::vector<pb::CaptureState>();
  return All<pb::CaptureState>(Key(KeyKind::kCapture, job));
}

absl::StatusOr<std::vector<pb::Findings>> Snapshot::Findings(std::string_view job,
                                                             uint64_t capture_id) const {
  return All<pb::Findings>(Key(KeyKind::kFindings, job).Unsigned(capture_id));
}

absl::StatusOr<std::vector<pb::Subtotal>> Snapshot::Subtotals(std::string_view job,
                                                              uint64_t capture_id) const {
  return All<pb::Subtotal>(Key(KeyKind::kSubtotal, job).Unsigned(capture_id));
}

absl::StatusOr<std::vector<Snapshot::RollupEntry>> Snapshot::Rollups(std::string_view job) const {
  std::vector<RollupEntry> entries;
  const Key prefix(KeyKind::kRollup, job);
  RETURN_IF_ERROR(Scan(prefix, prefix, [&](std::string_view key, std::string_view value) {
    entries.push_back({Key::LastSigned(key)});
    return value.empty() ? absl::OkStatus()
                         : Parse(value.substr(1), entries.back().rollup.emplace());
  }));
  return entries;
}

absl::StatusOr<pb::CaptureDetails> Snapshot::Details(std::string_view job,
                                                     uint64_t capture_id) const {
  return One<pb::CaptureDetails>(Key(KeyKind::kDetails, job).Unsigned(capture_id));
}

absl::StatusOr<std::string> Snapshot::Chunk(std::string_view job, uint64_t hash) const {
  return Get(Key(KeyKind::kChunk, job).Unsigned(hash));
}

absl::StatusOr<pb::StepRun> Snapshot::StepRun(std::string_view job, const pb::CaptureState& capture,
                                              int64_t start_ns, uint32_t index) const {
  return One<pb::StepRun>(KeyOfRun(job, capture, start_ns, index));
}

absl::StatusOr<std::vector<pb::Step>> Snapshot::StepsOfRun(std::string_view job,
                                                           const pb::CaptureState& capture,
                                                           int64_t start_ns, uint32_t index,
                                                           uint32_t first, uint32_t last) const {
  ASSIGN_OR_RETURN(const std::string bytes, Get(KeyOfRun(job, capture, start_ns, index)));
  std::vector<pb::Step> steps;
  absl::Status status;
  uint32_t count = 0;
  const bool whole = ForEachField(bytes, [&](const WireField& field) {
    if (field.number != pb::StepRun::kStepsFieldNumber) return;
    if (count >= first && count <= last) status.Update(Parse(field.bytes, steps.emplace_back()));
    ++count;
  });
  RETURN_IF_ERROR(status);
  if (!whole || count <= last)
    return absl::DataLossError("the index of steps does not match their summaries");
  return steps;
}

absl::Status Snapshot::ForEachStepRun(std::string_view job, const pb::CaptureState& capture,
                                      Interval times, Visitor<pb::StepRun&> visit) const {
  return ForEachRunStarting(job, capture, RunStarts(capture, times), visit);
}

Interval Snapshot::RunStarts(const pb::CaptureState& capture, Interval times) {
  const Interval starts = StartsThatReach(times, capture.run_reach_ns());
  return {std::max(starts.start, capture.first_run_ns()),
          std::min(starts.end, capture.last_run_ns())};
}

absl::Status Snapshot::ForEachRunStarting(std::string_view job, const pb::CaptureState& capture,
                                          Interval starts, Visitor<pb::StepRun&> visit) const {
  return ScanTimes<pb::StepRun>(Key(KeyKind::kStepRun, job, capture.capture(), kHost), capture.id(),
                                starts, visit);
}

absl::Status Snapshot::ForEachBlock(std::string_view job, const pb::CaptureState& capture,
                                    int32_t device, Interval times,
                                    Visitor<const pb::Block&> visit) const {
  const int64_t reach_ns =
      device == kHost ? capture.host_block_reach_ns() : capture.gpu_block_reach_ns();
  return ScanTimes<pb::Block>(Key(KeyKind::kBlock, job, capture.capture(), device), capture.id(),
                              StartsThatReach(times, reach_ns), [&](const pb::Block& block) {
                                return block.end_ns() < times.start ? absl::OkStatus()
                                                                    : visit(block);
                              });
}

absl::Status Snapshot::ForEachJobStep(std::string_view job, int64_t first, int64_t last,
                                      Visitor<int64_t, pb::JobStep&> visit) const {
  pb::JobStep step;
  return Scan(Key(KeyKind::kJobStep, job).Signed(first), Key(KeyKind::kJobStep, job).Signed(last),
              [&](std::string_view key, std::string_view value) {
                RETURN_IF_ERROR(Parse(value, step));
                return visit(Key::LastSigned(key), step);
              });
}

absl::Status Snapshot::ForEachBlockOfJob(std::string_view job,
                                         Visitor<uint64_t, const pb::Block&> visit) const {
  const Key prefix(KeyKind::kBlock, job);
  pb::Block block;
  return Scan(prefix, prefix, [&](std::string_view key, std::string_view value) {
    RETURN_IF_ERROR(Parse(value, block));
    return visit(Key::CaptureId(key), block);
  });
}

absl::Status Snapshot::ForEachArrival(Tier tier, Interval arrivals,
                                      Visitor<pb::Arrival&> visit) const {
  pb::Arrival arrival;
  return Scan(Key(tier).Signed(arrivals.start), Key(tier).Signed(arrivals.end - 1),
              [&](std::string_view /*key*/, std::string_view value) {
                RETURN_IF_ERROR(Parse(value, arrival));
                return visit(arrival);
              });
}

// They are in the order of their ends, so a long one comes after those that lie within it.
absl::StatusOr<IntervalSet> Snapshot::NotableTimes(const pb::JobState& job, Interval times) const {
  std::vector<Interval> found;
  const Key prefix(KeyKind::kNotable, job.name());
  const absl::Status status = Scan(
      Key(prefix).Signed(times.start), prefix, [&](std::string_view key, std::string_view value) {
        if (value.size() != 8) return absl::DataLossError("a stored time is damaged");
        found.push_back({Key::LastSigned(value), Key::LastSigned(key)});
        const bool is_past =
            found.back().start > times.end && found.back().end - times.end > job.notable_reach_ns();
        return is_past ? absl::OutOfRangeError("") : absl::OkStatus();
      });
  if (!absl::IsOutOfRange(status)) RETURN_IF_ERROR(status);
  return IntervalSet(std::move(found));
}

absl::Status Snapshot::ForEachEntry(Visitor<std::string_view, std::string_view> visit) const {
  for (char kind = 'A'; kind <= 'Z'; ++kind) {
    const Key prefix(static_cast<KeyKind>(kind));
    RETURN_IF_ERROR(ForEachEntry({prefix.bytes(), prefix.End()}, visit));
  }
  return absl::OkStatus();
}

}  // namespace steptrace
