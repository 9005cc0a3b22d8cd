#include "cluster/follower.h"

#include <spdlog/spdlog.h>

#include "cluster/kafka/consumer.h"
#include "cluster/kafka/producer.h"
#include "trace/bounded_parse.h"
#include "trace/pause.h"
#include "trace/quantities.h"
#include "trace/status.h"
#include "trace/text.h"

namespace steptrace {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

// A write's records come from the brokers one by one, and should share a sync.
constexpr auto kLinger = 5ms;
// The history that every holder has once it has gone on from one topic to a new one.
constexpr uint64_t kHistoryOfOldTopic = 1;

bool IsStored(const pb::Receipt& receipt) {
  return receipt.outcome() == pb::Receipt::OUTCOME_STORED;
}

}  // namespace

// One consumer, for as long as the same partitions are followed.
class Follower::Reading {
 public:
  Reading(Follower& follower, std::stop_token stop)
      : follower_(follower),
        holdings_(follower.holdings_),
        stop_(std::move(stop)),
        generation_(holdings_.generation()),
        positions_(holdings_.Followed()) {}

  absl::Status Run() {
    if (positions_.empty()) {
      Pause(20ms, stop_);
      return absl::OkStatus();
    }
    ASSIGN_OR_RETURN(consumer_, Consumer::Open(follower_.options_.kafka));
    for (const auto& [partition, position] : positions_) {
      if (position.has_last_hash()) unproven_.insert(partition);
      RETURN_IF_ERROR(
          consumer_->Start(partition, position.next_offset() - position.has_last_hash()));
    }
    for (Clock::time_point next_check = Clock::now() + 500ms; !IsOver();) {
      std::optional<Consumer::Record> record = consumer_->Next(100ms);
      if (!unproven_.empty() && Clock::now() > next_check) {
        RETURN_IF_ERROR(CheckUnproven());
        next_check = Clock::now() + 5s;
      }
      const Clock::time_point due = Clock::now() + kLinger;
      for (size_t bytes = 0; record;) {
        RETURN_IF_ERROR(Take(*record));
        if ((bytes += record->value.size() + 100) > follower_.committer_.commit_bytes()) break;
        record = consumer_->Next(
            std::max(0ms, std::chrono::ceil<std::chrono::milliseconds>(due - Clock::now())));
      }
      Commit();
    }
    return absl::OkStatus();
  }

 private:
  struct Pending {
    pb::LogPlace place;
    pb::LogEntry entry;
  };
  struct Halt {
    uint32_t partition;
    std::string trouble;
    uint64_t history;
  };

  bool IsOver() const { return stop_.stop_requested() || holdings_.generation() != generation_; }

  // A log that ends just before the record that is awaited gives no error.
  absl::Status CheckUnproven() {
    for (const auto& [partition, end] :
         follower_.topic_.Ends(unproven_, 500ms).value_or(Offsets())) {
      if (end < positions_[partition].next_offset() && !ended_.contains(partition))
        RETURN_IF_ERROR(FindPlace(positions_[partition], true));
    }
    return absl::OkStatus();
  }

  absl::Status Take(const Consumer::Record& record) {
    const auto found = positions_.find(record.partition);
    if (!record.status.ok() && !absl::IsOutOfRange(record.status)) return record.status;
    if (found == positions_.end() || ended_.contains(record.partition)) return absl::OkStatus();
    pb::Holding& position = found->second;
    if (!record.status.ok()) return FindPlace(position, false);
    if (unproven_.erase(record.partition) > 0 && record.offset < position.next_offset())
      return Hash(record.value) == position.last_hash() ? absl::OkStatus()
                                                        : FindPlace(position, true);

    Pending pending;
    const bool is_ours = record.key.starts_with("steptrace ");
    if (!is_ours) {
      spdlog::warn("passed over offset {} of partition {}, which is not steptrace's", record.offset,
                   record.partition);
    } else if (const absl::Status status = Parse(record, pending.entry); !status.ok()) {
      if (!MayPassOver(position,
                       fmt::format("the record at offset {} {}", record.offset, Message(status))))
        return absl::OkStatus();
      pending.entry.Clear();
      position.set_missed(position.missed() + 1);
    }
    if (pending.entry.history() != 0 && !Recognize(pending.entry.history(), position))
      return absl::OkStatus();
    pending.place.set_partition(record.partition);
    pending.place.set_offset(record.offset);
    if (!pending.entry.deleted_job().empty()) Delete(pending);
    position.set_next_offset(record.offset + 1);
    position.set_last_hash(Hash(record.value));
    moved_[record.partition] = position;
    pending_.push_back(std::move(pending));
    return absl::OkStatus();
  }

  absl::Status Parse(const Consumer::Record& record, pb::LogEntry& entry) const {
    if (record.key != kRecordKey) return absl::DataLossError("is from a later release");
    if (!ParseBounded(record.value, 2 * kMostParts, entry) || entry.arrival_ns() < 0 ||
        entry.arrival_ns() > kTimeLimit)
      return absl::DataLossError("is damaged");
    const auto belongs = [&](const pb::Batch& batch) {
      return PartitionOf(batch.job(), holdings_.count()) == record.partition;
    };
    if (entry.partitions() == holdings_.count() && std::ranges::all_of(entry.batches(), belongs))
      return absl::OkStatus();
    return Error(Code::kDataLoss, "is from a collector with {} partitions, and this one has {}",
                 entry.partitions(), holdings_.count());
  }

  void Stop(uint32_t partition, const std::string& why, uint64_t history = 0) {
    ended_.insert(partition);
    stops_.push_back({partition, fmt::format("partition {}: {}", partition, why), history});
  }

  // Stops the partition, unless the operator has allowed a gap.
  bool MayPassOver(pb::Holding& position, const std::string& why) {
    if (!follower_.AcceptsGap(position.partition())) {
      Stop(position.partition(),
           why +
               ". Start it once with --accept-log-gap. It then copies from any replica that has "
               "more, and otherwise goes on without what is missing");
      return false;
    }
    spdlog::error("partition {}: {}. Going on without it, as --accept-log-gap allows",
                  position.partition(), why);
    position.set_gaps(position.gaps() + 1);
    return true;
  }

  // The record before its position is not in the log, or is not the one that was applied.
  absl::Status FindPlace(pb::Holding& position, bool differs) {
    const Topic& topic = follower_.topic_;
    const uint32_t partition = position.partition();
    const int64_t next = position.next_offset();
    ASSIGN_OR_RETURN(Offsets starts, topic.Starts({partition}, 5s));
    ASSIGN_OR_RETURN(Offsets ends, topic.Ends({partition}, 5s));
    const int64_t start = starts[partition];
    const bool is_another = differs || ends[partition] < next;
    if (!is_another && start < next) return absl::UnavailableError("Kafka's log has moved");
    if (!is_another && start == next) {
      unproven_.erase(partition);
      return consumer_->Start(partition, next);
    }
    const std::string why =
        is_another
            ? fmt::format(
                  "the topic {} is not the one that was read up to offset {}: it has been made "
                  "anew, or has lost data",
                  topic.name(), next)
            : fmt::format(
                  "Kafka no longer has offset {}, so {} missing before its oldest, {}", next,
                  start - next == 1 ? "1 entry is" : HumanCount(start - next) + " entries are",
                  start);
    if (!MayPassOver(position, why)) return absl::OkStatus();
    position.set_missed(position.missed() + start - next);
    position.set_next_offset(start);
    position.clear_last_hash();
    if (is_another) {
      position.set_history(kHistoryOfOldTopic);
      position.set_history_is_logged(false);
    }
    leaps_.push_back(position);
    ended_.insert(partition);
    return absl::OkStatus();
  }

  // Whether this store has the history of which the log tells. The first such entry counts.
  bool Recognize(uint64_t history, pb::Holding& position) {
    if (position.history() == history) position.set_history_is_logged(true);
    if (position.history_is_logged()) return true;
    if (position.history() == 0) {
      Stop(position.partition(),
           "there is history from before the log, which is to be copied. If no collector has it "
           "any more, restore a backup, or start all, and this one once with --accept-log-gap",
           history);
    } else {
      Stop(position.partition(),
           "two stores with different histories have joined, and this one came second. Read it "
           "with --data, and give this collector an empty folder");
    }
    return false;
  }

  // If it crashes before the offset is stored, it deletes again with nothing in between.
  void Delete(const Pending& pending) {
    const std::string& job = pending.entry.deleted_job();
    Commit();
    InTurn([&](Applier& applier) {
      absl::Status status = applier.Delete(job);
      if (absl::IsNotFound(status)) {
        pb::Verdict& verdict = verdicts_.emplace_back();
        *verdict.mutable_entry() = pending.place;
        *verdict.add_receipts() = MakeReceipt(pb::Receipt::OUTCOME_INVALID, Message(status));
        return absl::OkStatus();
      }
      RETURN_IF_ERROR(status);
      spdlog::info("deleted job {}, as the log says", Printable(job));
      const std::lock_guard lock(follower_.mutex_);
      follower_.deleted_.push_back(job);
      return status;
    });
  }

  void Commit() {
    if (moved_.empty() && leaps_.empty() && stops_.empty()) return;
    std::vector<Delivery> deliveries;
    Changes changes;
    for (auto& [place, entry] : pending_) {
      deliveries.push_back({&entry.batches(), entry.arrival_ns()});
      pb::Heartbeat gone;
      gone.set_partition(place.partition());
      for (const std::string& agent : entry.other_agents()) {
        gone.set_agent(agent);
        changes.DeleteHeartbeat(gone);
      }
      for (pb::Heartbeat& piece : *entry.mutable_heartbeats()) {
        piece.set_partition(place.partition());
        piece.set_arrival_ns(entry.arrival_ns());
        if (IsSound(piece)) changes.PutHeartbeat(piece);
      }
    }
    for (const auto& moved : moved_) changes.PutHolding(moved.second);
    for (const pb::Holding& position : leaps_) changes.PutHolding(position);
    InTurn([&](Applier& applier) {
      ASSIGN_OR_RETURN(std::vector<pb::UploadResponse> responses,
                       applier.Apply(deliveries, changes));
      for (size_t at = 0; at < responses.size(); ++at) Judge(pending_[at], responses[at]);
      holdings_.Advance(moved_, verdicts_);
      if (!leaps_.empty()) holdings_.Begin(leaps_);
      for (const Halt& halt : stops_) holdings_.Stop(halt.partition, halt.trouble, halt.history);
      return absl::OkStatus();
    });
    pending_.clear();
    moved_.clear();
    verdicts_.clear();
    leaps_.clear();
    stops_.clear();
  }

  void Judge(const Pending& pending, pb::UploadResponse& response) {
    if (std::ranges::all_of(response.receipts(), IsStored)) return;
    for (int at = 0; at < response.receipts_size(); ++at) {
      const pb::Receipt& receipt = response.receipts(at);
      const std::string& job = pending.entry.batches(at).job();
      if (!IsStored(receipt) && receipt.outcome() != pb::Receipt::OUTCOME_DUPLICATE &&
          refused_jobs_.size() < 1000 && refused_jobs_.insert(job).second)
        spdlog::warn("refused a batch of {} from the log: {}", Printable(job),
                     Printable(receipt.message()));
    }
    pb::Verdict& verdict = verdicts_.emplace_back();
    *verdict.mutable_entry() = pending.place;
    verdict.mutable_receipts()->Swap(response.mutable_receipts());
  }

  // Runs the task on the committer's thread until it succeeds, unless the partitions change first.
  void InTurn(const std::function<absl::Status(Applier&)>& task) {
    Committer& committer = follower_.committer_;
    for (absl::Status reported; !IsOver(); Pause(reported.ok() ? 10ms : 1s, stop_)) {
      if (committer.holding()) continue;
      const absl::Status status = committer.Run(
          [&](Applier& applier) { return IsOver() ? absl::OkStatus() : task(applier); });
      if (status.ok()) return;
      if (std::exchange(reported, status).code() != status.code())
        spdlog::error("the log waits in Kafka: {}", Message(status));
    }
  }

  Follower& follower_;
  Holdings& holdings_;
  const std::stop_token stop_;
  const uint64_t generation_;
  // As they will be after the next commit.
  Holdings::Positions positions_;
  std::unique_ptr<Consumer> consumer_;
  // They start at the last record that was applied, to see that it is still the same.
  PartitionSet unproven_;
  PartitionSet ended_;
  std::set<std::string> refused_jobs_;

  // Since the last commit.
  std::vector<Pending> pending_;
  Holdings::Positions moved_;
  std::vector<pb::Holding> leaps_;
  std::vector<pb::Verdict> verdicts_;
  std::vector<Halt> stops_;
};

Follower::Follower(const ClusterOptions& options, const Topic& topic, Holdings& holdings,
                   Committer& committer)
    : options_(options),
      topic_(topic),
      holdings_(holdings),
      committer_(committer),
      thread_([this](const std::stop_token& stop) {
        for (absl::Status reported; !stop.stop_requested();) {
          const absl::Status status = Reading(*this, stop).Run();
          if (std::exchange(reported, status) != status && !status.ok())
            spdlog::error("{}", Message(status));
          if (!status.ok()) Pause(500ms, stop);
        }
      }) {}

// The flag is for the gaps that are there at the start, and not for any that come later.
bool Follower::AcceptsGap(uint32_t partition) const {
  const pb::Member self = holdings_.Describe();
  const auto own =
      std::ranges::find(self.partitions(), partition, &pb::Member::Partition::partition);
  return options_.accept_gap &&
         (Clock::now() < started_ + 1min || (own != self.partitions().end() && !own->has_lag_ns()));
}

std::vector<std::string> Follower::TakeDeleted() {
  const std::lock_guard lock(mutex_);
  return std::exchange(deleted_, {});
}

}  // namespace steptrace
