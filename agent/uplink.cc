#include "agent/uplink.h"

#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>

#include <random>

#include "steptrace/v1/ingest.grpc.pb.h"
#include "trace/bounded_parse.h"
#include "trace/pause.h"
#include "trace/rpc_status.h"

namespace steptrace {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

constexpr size_t kRequestBytes = size_t{256} << 10;
// It leaves room for the small batches that share its request. A large one has no heartbeat with
// it.
constexpr size_t kLargestBatchBytes = size_t{15} << 20;
constexpr size_t kLargeBatchBytes = size_t{2} << 20;

// gRPC makes headway on a connection only while some thread waits for it.
void AwaitConnection(grpc::Channel& channel, size_t choices, const std::stop_token& stop) {
  Pause(100ms, stop);
  for (int slice = 0; slice < (choices > 1 ? 1 : 10) && !stop.stop_requested(); ++slice) {
    if (channel.WaitForConnected(DeadlineIn(200ms))) return;
  }
}

}  // namespace

// One stream, from its opening until it breaks.
class Uplink::Session {
 public:
  Session(Uplink& uplink, size_t place)
      : uplink_(uplink), place_(place), stub_(pb::Ingest::NewStub(uplink.channels_[place])) {}

  absl::Status Run(const std::stop_token& stop) {
    const std::stop_callback cancel(stop, [this] { context_.TryCancel(); });
    stream_ = stub_->Upload(&context_);
    std::thread reader([this] { ReadAnswers(); });
    // The first request goes at once, even if empty, to learn the budget.
    pb::UploadRequest request;
    while (NextRequest(stop, request) && stream_->Write(request)) request.Clear();
    reader.join();
    const grpc::Status status = stream_->Finish();
    if (status.ok()) return absl::UnavailableError("the collector ended the stream");
    return FromGrpc(status);
  }

  bool answered() const { return answered_; }

 private:
  bool NextRequest(const std::stop_token& stop, pb::UploadRequest& request) {
    std::unique_lock lock(uplink_.mutex_);
    const auto& pending = uplink_.pending_;
    uplink_.changed_.wait_until(lock, stop, next_heartbeat_, [&] {
      return broken_ || uplink_.beat_wanted_ || sent_ < pending.size();
    });
    if (std::exchange(uplink_.beat_wanted_, false)) next_heartbeat_ = {};
    if (sent_ < pending.size()) {
      uplink_.changed_.wait_for(lock, stop, uplink_.options_.gather, [&] {
        return broken_ ||
               uplink_.pending_bytes_ >= std::min(kRequestBytes, uplink_.budget_bytes_ / 2);
      });
    }
    if (broken_ || stop.stop_requested()) return false;
    size_t bytes = 0;
    for (; sent_ < pending.size() && bytes < kRequestBytes; ++sent_) {
      *request.add_batches() = pending[sent_].batch;
      bytes += pending[sent_].bytes;
    }
    lock.unlock();
    request.set_must_be_applied(bytes > 0 && uplink_.options_.patience);
    if (Clock::now() >= next_heartbeat_ && bytes < kLargeBatchBytes) {
      if (uplink_.options_.heartbeat) *request.mutable_heartbeat() = uplink_.options_.heartbeat();
      // How soon a stall is seen depends on this.
      next_heartbeat_ = Clock::now() + (request.heartbeat().ranks().empty() ? 4s : 2s);
    }
    return true;
  }

  void ReadAnswers() {
    for (pb::UploadResponse response; stream_->Read(&response);) {
      if (!std::exchange(answered_, true) && uplink_.options_.on_change) {
        uplink_.options_.on_change(place_, absl::OkStatus());
      }
      std::unique_lock lock(uplink_.mutex_);
      if (static_cast<size_t>(response.receipts_size()) > sent_) {
        context_.TryCancel();
        continue;
      }
      for (const pb::Receipt& receipt : response.receipts()) {
        // Only this thread removes entries, so the first stays put while the lock is let go.
        const Pending& first = uplink_.pending_.front();
        lock.unlock();
        first.on_receipt(receipt);
        lock.lock();
        uplink_.pending_bytes_ -= first.bytes;
        uplink_.pending_.pop_front();
        --sent_;
      }
      uplink_.budget_bytes_ = response.budget_bytes();
      uplink_.last_answer_ = Clock::now();
      if (!response.receipts().empty() || uplink_.pending_.empty())
        uplink_.last_headway_ = Clock::now();
      uplink_.changed_.notify_all();
    }
    const std::lock_guard lock(uplink_.mutex_);
    broken_ = true;
    uplink_.changed_.notify_all();
  }

  Uplink& uplink_;
  const size_t place_;
  const std::unique_ptr<pb::Ingest::Stub> stub_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::ClientReaderWriter<pb::UploadRequest, pb::UploadResponse>> stream_;
  Clock::time_point next_heartbeat_ = Clock::now();
  bool answered_ = false;
  // These two are guarded by the uplink's mutex. The first counts pending batches.
  size_t sent_ = 0;
  bool broken_ = false;
};

Uplink::Uplink(Channels channels, Options options)
    : channels_(std::move(channels)),
      options_(std::move(options)),
      thread_([this](const std::stop_token& stop) { Run(stop); }) {}

void Uplink::Run(const std::stop_token& stop) {
  const size_t count = channels_.size();
  std::vector<std::optional<Code>> reported(count);
  // Agents that have the same list spread over it.
  size_t place = std::random_device()() % count;
  // Streams in a row that have broken since batches were last answered.
  size_t fruitless = 0;
  for (size_t failures = 1;; ++failures, place = (place + 1) % count) {
    const Clock::time_point begun = Clock::now();
    Session session(*this, place);
    const absl::Status status = session.Run(stop);
    if (stop.stop_requested()) return;
    if (session.answered()) reported[place].reset();
    if (std::exchange(reported[place], status.code()) != status.code() && options_.on_change)
      options_.on_change(place, status);
    const bool passing = absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status) ||
                         (count > 1 && absl::IsCancelled(status));
    std::unique_lock lock(mutex_);
    fruitless = last_headway_ > begun ? 1 : fruitless + 1;
    if (options_.patience &&
        (!passing || (fruitless >= count &&
                      (!last_answer_ || Clock::now() - last_headway_ > *options_.patience)))) {
      failure_ = status;
      changed_.notify_all();
      return;
    }
    lock.unlock();
    if (!absl::IsUnavailable(status)) {
      Pause(1s, stop);
    } else if (failures >= count) {
      AwaitConnection(*channels_[(place + 1) % count], count, stop);
    }
  }
}

absl::Status Uplink::Send(pb::Batch batch, OnReceipt on_receipt) {
  size_t bytes = batch.ByteSizeLong();
  // It would end every stream that carried it. An empty one keeps its place among the receipts.
  if (bytes > kLargestBatchBytes ||
      (bytes > kLargeBatchBytes &&
       !HasFewParts(batch.SerializeAsString(), kMostParts, *pb::Batch::descriptor()))) {
    on_receipt = [on_receipt, bytes](pb::Receipt receipt) {
      receipt.set_message(fmt::format("a batch of {} bytes passes the limit of 15 MiB or {} parts",
                                      bytes, kMostParts));
      on_receipt(receipt);
    };
    batch = {};
    bytes = 0;
  }
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] {
    return !failure_.ok() || pending_.empty() || pending_bytes_ + bytes <= budget_bytes_;
  });
  RETURN_IF_ERROR(failure_);
  pending_.push_back({std::move(batch), bytes, std::move(on_receipt)});
  pending_bytes_ += bytes;
  changed_.notify_all();
  return absl::OkStatus();
}

absl::Status Uplink::Drain() {
  std::unique_lock lock(mutex_);
  const auto drained = [&] { return last_answer_ && pending_.empty(); };
  changed_.wait(lock, [&] { return !failure_.ok() || drained(); });
  return drained() ? absl::OkStatus() : failure_;
}

void Uplink::Beat() {
  std::unique_lock lock(mutex_);
  if (!last_answer_) return;
  beat_wanted_ = true;
  changed_.notify_all();
  changed_.wait_for(lock, 300ms, [&, asked = Clock::now()] { return last_answer_ > asked; });
}

void Uplink::Stop() {
  thread_ = {};
  const std::lock_guard lock(mutex_);
  failure_.Update(absl::CancelledError("stopped"));
  changed_.notify_all();
}

}  // namespace steptrace
