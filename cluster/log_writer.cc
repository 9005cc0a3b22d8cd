#include "cluster/log_writer.h"

#include <spdlog/spdlog.h>

#include "cluster/peer_service.h"
#include "cluster/routing.h"
#include "collector/job_writer.h"
#include "steptrace/v1/cluster.grpc.pb.h"
#include "trace/rpc_status.h"
#include "trace/text.h"

namespace steptrace {
namespace {

using namespace std::chrono_literals;

// An entry is larger only if one batch is.
constexpr size_t kEntryBytes = size_t{900} << 10;
constexpr size_t kRoundBytes = size_t{32} << 20;
// A write to Kafka costs a request for each partition, which is more than a sync does.
constexpr int kLingerFactor = 4;
// An agent that has been silent for longer may have spoken to another collector.
constexpr auto kAgentStaysFor = 8s;

}  // namespace

// The entries of one write.
class LogWriter::Round {
 public:
  // The entry that has room for `bytes` more of the partition.
  size_t RoomFor(uint32_t partition, size_t bytes) {
    const auto found = open_.find(partition);
    if (found == open_.end() || entries[found->second].bytes + bytes > kEntryBytes) {
      open_[partition] = entries.size();
      entries.push_back({partition});
    }
    entries[open_[partition]].bytes += bytes;
    return open_[partition];
  }

  std::vector<Entry> entries;

 private:
  absl::flat_hash_map<uint32_t, size_t> open_;
};

LogWriter::LogWriter(Producer& producer, const Holdings& holdings, const Peers& peers,
                     Limits limits)
    : producer_(producer),
      holdings_(holdings),
      peers_(peers),
      limits_(limits),
      thread_([this](const std::stop_token& stop) { Work(stop); }) {}

void LogWriter::Submit(pb::UploadRequest request, size_t bytes, std::chrono::microseconds linger,
                       Done done) {
  const std::lock_guard lock(mutex_);
  uploads_.push_back({std::move(request), bytes, std::move(done)});
  if (uploads_.size() > 1) return;
  due_ = Clock::now() + kLingerFactor * linger;
  submitted_.notify_one();
}

void LogWriter::Work(const std::stop_token& stop) {
  Clock::time_point next_sweep;
  for (std::unique_lock lock(mutex_);
       submitted_.wait(lock, stop, [this] { return !uploads_.empty(); }); lock.lock()) {
    submitted_.wait_until(lock, stop, due_, [] { return false; });
    std::vector<Upload> uploads;
    for (size_t bytes = 0; !uploads_.empty() && bytes < kRoundBytes; uploads_.pop_front()) {
      bytes += uploads_.front().bytes;
      uploads.push_back(std::move(uploads_.front()));
    }
    lock.unlock();
    if (const absl::Status written = Write(uploads); !written.ok()) FailWaiting(written);
    if (const Clock::time_point now = Clock::now(); now > next_sweep) {
      absl::erase_if(agents_,
                     [&](const auto& one) { return now - one.second.time > kAgentStaysFor; });
      next_sweep = now + 1min;
    }
  }
}

// Each job's shard gets the ranks of that job. One with no ranks goes by the agent's name.
void LogWriter::AddHeartbeat(pb::Heartbeat heartbeat, Round& round) {
  const uint32_t count = holdings_.count();
  google::protobuf::RepeatedPtrField<pb::RankHeartbeat> ranks;
  ranks.Swap(heartbeat.mutable_ranks());
  std::map<uint32_t, pb::Heartbeat> pieces;
  if (ranks.empty()) pieces[PartitionOf(heartbeat.agent(), count)] = heartbeat;
  for (pb::RankHeartbeat& rank : ranks)
    pieces.try_emplace(PartitionOf(rank.job(), count), heartbeat)
        .first->second.add_ranks()
        ->Swap(&rank);

  const Whereabouts last = std::exchange(agents_[heartbeat.agent()], {{}, Clock::now()});
  const bool is_known = !last.partitions.empty() && Clock::now() - last.time < kAgentStaysFor;
  for (uint32_t partition = 0; partition < count; ++partition) {
    if (const auto piece = pieces.find(partition); piece != pieces.end()) {
      agents_[heartbeat.agent()].partitions.insert(partition);
      const size_t at = round.RoomFor(partition, piece->second.ByteSizeLong());
      round.entries[at].content.add_heartbeats()->Swap(&piece->second);
    } else if (!is_known || last.partitions.contains(partition)) {
      const size_t at = round.RoomFor(partition, heartbeat.agent().size());
      round.entries[at].content.add_other_agents(heartbeat.agent());
    }
  }
}

absl::Status LogWriter::Write(std::span<Upload> uploads) {
  // Where a batch is in the round, or why it is not.
  struct Seat {
    size_t entry;
    int position;
    absl::Status refusal;
  };
  Round round;
  std::vector<std::vector<Seat>> seats;
  std::map<std::string, pb::Heartbeat*> heartbeats;
  for (Upload& upload : uploads) {
    seats.emplace_back();
    for (pb::Batch& batch : *upload.request.mutable_batches()) {
      Seat& seat = seats.back().emplace_back(Seat{.refusal = CheckBatch(batch, limits_)});
      refused_ += !seat.refusal.ok();
      if (!seat.refusal.ok()) continue;
      seat.entry = round.RoomFor(PartitionOf(batch.job(), holdings_.count()), batch.ByteSizeLong());
      pb::LogEntry& content = round.entries[seat.entry].content;
      seat.position = content.batches_size();
      content.add_batches()->Swap(&batch);
    }
    if (IsSound(upload.request.heartbeat()))
      heartbeats[upload.request.heartbeat().agent()] = upload.request.mutable_heartbeat();
  }
  for (const auto& [agent, heartbeat] : heartbeats) AddHeartbeat(std::move(*heartbeat), round);
  Append(round.entries);

  absl::Status written;
  for (const Entry& entry : round.entries) written.Update(entry.offset.status());
  if (!written.ok()) agents_.clear();
  if (!round.entries.empty() && !hurry_.stop_requested() &&
      std::exchange(failing_, !written.ok()) == written.ok())
    failing_ ? spdlog::error("{}", Message(written)) : spdlog::info("Kafka takes data again");

  const auto answer = [&](const pb::UploadRequest& request,
                          std::span<const Seat> own) -> absl::StatusOr<pb::UploadResponse> {
    // So that an agent whose heartbeats go nowhere tries another collector.
    if (request.has_heartbeat()) RETURN_IF_ERROR(written);
    pb::UploadResponse response;
    for (const Seat& seat : own) {
      pb::Receipt& receipt = *response.add_receipts();
      if (!seat.refusal.ok()) {
        receipt = MakeReceipt(pb::Receipt::OUTCOME_INVALID, Message(seat.refusal));
        continue;
      }
      const Entry& entry = round.entries[seat.entry];
      RETURN_IF_ERROR(entry.offset.status());
      if (request.must_be_applied())
        RETURN_IF_ERROR(Within("the data cannot be queried yet", entry.verdict.status()));
      receipt = entry.verdict.ok() && seat.position < entry.verdict->receipts_size()
                    ? entry.verdict->receipts(seat.position)
                    : MakeReceipt(pb::Receipt::OUTCOME_STORED);
    }
    return response;
  };
  for (size_t at = 0; at < uploads.size(); ++at)
    uploads[at].done(answer(uploads[at].request, seats[at]));
  return written;
}

// A stream ends only when all its requests are answered, and then its agent can try elsewhere.
void LogWriter::FailWaiting(const absl::Status& failure) {
  std::unique_lock lock(mutex_);
  const std::deque<Upload> waiting = std::exchange(uploads_, {});
  lock.unlock();
  for (const Upload& upload : waiting) upload.done(failure);
}

void LogWriter::Append(std::span<Entry> entries) {
  const int64_t arrival_ns = NowNs();
  std::vector<Producer::Record> records;
  for (Entry& entry : entries) {
    entry.content.set_arrival_ns(arrival_ns);
    entry.content.set_partitions(holdings_.count());
    records.push_back({entry.partition, entry.content.SerializeAsString()});
  }
  producer_.Write(records, hurry_.get_token());
  for (size_t at = 0; at < entries.size(); ++at) entries[at].offset = records[at].offset;
  AwaitVerdicts(entries);
}

void LogWriter::AwaitVerdicts(std::span<Entry> entries) const {
  std::map<std::pair<uint32_t, int64_t>, Entry*> awaited;
  PartitionSet partitions;
  for (Entry& entry : entries) {
    if (!entry.offset.ok() ||
        (entry.content.batches().empty() && entry.content.deleted_job().empty()))
      continue;
    awaited[{entry.partition, *entry.offset}] = &entry;
    partitions.insert(entry.partition);
  }
  const Clock::time_point deadline = Clock::now() + kVerdictPatience;
  const Search search = {.may_lag = false, .is_final = [&](const absl::Status&) {
                           return hurry_.stop_requested() || Clock::now() >= deadline;
                         }};
  const absl::Status status = Cover(peers_, partitions, search, [&](const Leg& leg) {
    pb::AwaitRequest request;
    for (const auto& [place, entry] : awaited) {
      if (!leg.partitions.contains(place.first) || entry->verdict.ok()) continue;
      pb::LogPlace& asked = *request.add_entries();
      asked.set_partition(place.first);
      asked.set_offset(place.second);
    }
    pb::AwaitResponse response;
    if (leg.is_here()) {
      response = holdings_.Verdicts(request, deadline);
    } else {
      const PeerCall call(leg, {});
      RETURN_IF_ERROR(
          FromGrpc(pb::Peer::Stub(leg.place->channel).Await(&call.context(), request, &response)));
    }
    for (const pb::Verdict& verdict : response.verdicts()) {
      const auto found = awaited.find({verdict.entry().partition(), verdict.entry().offset()});
      if (found != awaited.end()) found->second->verdict = verdict;
    }
    if (response.verdicts_size() == request.entries_size()) return absl::OkStatus();
    return Error(Code::kUnavailable, "{} is behind the log", leg.place->member.address());
  });
  for (const auto& [place, entry] : awaited) {
    if (!entry->verdict.ok() && !status.ok())
      entry->verdict = absl::DeadlineExceededError(Message(status));
  }
}

absl::StatusOr<pb::DeleteResponse> LogWriter::Delete(const std::string& job,
                                                     const std::stop_token& /*stop*/) {
  Entry entry = {PartitionOf(job, holdings_.count())};
  entry.content.set_deleted_job(job);
  Append({&entry, 1});
  RETURN_IF_ERROR(entry.offset.status());
  RETURN_IF_ERROR(
      Within("the deletion is in the log, but has yet to happen", entry.verdict.status()));
  if (!entry.verdict->receipts().empty())
    return absl::NotFoundError(entry.verdict->receipts(0).message());
  return pb::DeleteResponse();
}

}  // namespace steptrace
