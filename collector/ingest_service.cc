#include "collector/ingest_service.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <deque>
#include <memory>
#include <mutex>

#include "absl/strings/str_join.h"

#include "access/rpc_gate.h"
#include "trace/bounded_parse.h"
#include "trace/erase_if.h"
#include "trace/rpc_status.h"
#include "trace/text.h"
#include "trace/vocabulary.h"

namespace steptrace {
namespace {

constexpr size_t kAllStreamsBytes = size_t{32} << 20;
// Enough for a node's ranks to send a step each in one request.
constexpr size_t kMinBudgetBytes = size_t{256} << 10;
constexpr size_t kMaxBudgetBytes = size_t{4} << 20;
// Holds back a client that sends small requests and reads no answers.
constexpr size_t kMaxUnanswered = 64;

// For some of a request's batches, by position: why they are not the sender's to write.
using Refusals = std::vector<std::pair<int, std::string>>;

// Empties those batches, so that the intake refuses them in their place.
Refusals KeepTo(const JobScope& jobs, pb::UploadRequest& request) {
  Refusals refusals;
  for (int at = 0; at < request.batches_size(); ++at) {
    const std::string& job = request.batches(at).job();
    if (jobs.Covers(job)) continue;
    refusals.emplace_back(
        at, fmt::format("the credential may write only jobs that start with {}, and not \"{}\"",
                        absl::StrJoin(jobs.prefixes, " or "),
                        Printable(job.substr(0, kLongestJobName))));
    request.mutable_batches(at)->Clear();
  }
  if (jobs.all() || request.heartbeat().agent().empty()) return refusals;
  // So that it cannot take the place of another team's.
  pb::Heartbeat& heartbeat = *request.mutable_heartbeat();
  heartbeat.set_agent(jobs.prefixes[0] + heartbeat.agent());
  EraseIf(*heartbeat.mutable_ranks(),
          [&](const pb::RankHeartbeat& rank) { return !jobs.Covers(rank.job()); });
  return refusals;
}

}  // namespace

// It owns itself until gRPC is done with it, and each request that is being committed shares in
// that.
class IngestService::Stream : public grpc::ServerBidiReactor<grpc::ByteBuffer, grpc::ByteBuffer> {
 public:
  static Stream* Start(IngestService& service, grpc::CallbackServerContext& context) {
    const auto stream = std::make_shared<Stream>(service, CallerOf(context));
    const std::lock_guard lock(stream->mutex_);
    const absl::StatusOr<JobScope> jobs = service.gate_.Admit(stream->caller_, Role::kWrite);
    stream->failure_ = jobs.status();
    // So that `run` can give its job a name that will be taken.
    if (jobs.ok() && jobs->prefixes.size() <= 16) {
      for (const std::string& prefix : jobs->prefixes)
        context.AddInitialMetadata("steptrace-job-prefix-bin", prefix);
    }
    stream->self_ = stream;
    ++service.streams_;
    stream->Advance();
    return stream.get();
  }

  Stream(IngestService& service, Caller caller) : service_(service), caller_(std::move(caller)) {}

  void OnReadDone(bool ok) override {
    const std::lock_guard lock(mutex_);
    reading_ = false;
    if (!ok || finished_) {
      client_done_ = true;
    } else {
      failure_.Update(Submit());
    }
    Advance();
  }

  void OnWriteDone(bool ok) override {
    const std::lock_guard lock(mutex_);
    writing_ = false;
    responses_.pop_front();
    if (!ok) failure_.Update(absl::CancelledError("the agent is gone"));
    Advance();
  }

  void OnDone() override {
    --service_.streams_;
    const std::shared_ptr<Stream> last = std::move(self_);
  }

 private:
  absl::Status Submit() {
    // Each time, since a stream can last for longer than its token.
    ASSIGN_OR_RETURN(const JobScope jobs, service_.gate_.Admit(caller_, Role::kWrite));
    grpc::Slice slice;
    if (request_.Length() > 0) RETURN_IF_ERROR(FromGrpc(request_.DumpToSingleSlice(&slice)));
    request_.Clear();
    const size_t bytes = slice.size();
    pb::UploadRequest request;
    if (!ParseBounded({reinterpret_cast<const char*>(slice.begin()), bytes},
                      kMostParts + kMostParts / 4, request)) {
      return Error(Code::kInvalidArgument, "a request is malformed, or has more than {} parts",
                   kMostParts);
    }
    Refusals refusals = KeepTo(jobs, request);
    ++committing_;
    committing_bytes_ += bytes;
    service_.intake_.Submit(std::move(request), bytes, service_.Linger(),
                            [self = self_, bytes, refusals = std::move(refusals)](
                                absl::StatusOr<pb::UploadResponse> response) {
                              self->OnCommitted(bytes, refusals, std::move(response));
                            });
    return absl::OkStatus();
  }

  void OnCommitted(size_t bytes, const Refusals& refusals,
                   absl::StatusOr<pb::UploadResponse> response) {
    const std::lock_guard lock(mutex_);
    --committing_;
    committing_bytes_ -= bytes;
    failure_.Update(response.status());
    // Answers go by position, so none may follow a request that got none.
    if (failure_.ok()) {
      response->set_budget_bytes(service_.BudgetBytes());
      for (const auto& [at, why] : refusals) response->mutable_receipts(at)->set_message(why);
      for (const pb::Receipt& receipt : response->receipts()) {
        if (receipt.outcome() == pb::Receipt::OUTCOME_INVALID &&
            !std::exchange(refused_once_, true))
          spdlog::warn("refused a batch from {}: {}", caller_.peer, Printable(receipt.message()));
      }
      const grpc::Slice slice(response->SerializeAsString());
      responses_.emplace_back(&slice, 1);
    }
    Advance();
  }

  void Advance() {
    if (finished_) return;
    if (!writing_ && !responses_.empty()) {
      writing_ = true;
      StartWrite(&responses_.front());
    }
    if (client_done_ || !failure_.ok()) {
      if (writing_ || committing_ > 0) return;
      finished_ = true;
      Finish(ToGrpc(failure_));
    } else if (!reading_ && committing_bytes_ < service_.BudgetBytes() &&
               committing_ + responses_.size() < kMaxUnanswered) {
      reading_ = true;
      StartRead(&request_);
    }
  }

  IngestService& service_;
  const Caller caller_;
  std::mutex mutex_;
  std::shared_ptr<Stream> self_;
  grpc::ByteBuffer request_;
  std::deque<grpc::ByteBuffer> responses_;
  size_t committing_ = 0;
  size_t committing_bytes_ = 0;
  absl::Status failure_;
  bool refused_once_ = false;
  bool reading_ = false;
  bool writing_ = false;
  bool client_done_ = false;
  bool finished_ = false;
};

grpc::ServerBidiReactor<grpc::ByteBuffer, grpc::ByteBuffer>* IngestService::Upload(
    grpc::CallbackServerContext* context) {
  return Stream::Start(*this, *context);
}

// A sync costs as much CPU as a few dozen small batches. A lone import has nobody to wait for, and
// a large fleet syncs at most 40 times a second.
std::chrono::microseconds IngestService::Linger() const {
  return std::chrono::microseconds(50 * std::min<size_t>(streams_, 500));
}

size_t IngestService::BudgetBytes() const {
  return std::clamp(kAllStreamsBytes / std::max<size_t>(streams_, 1), kMinBudgetBytes,
                    kMaxBudgetBytes);
}

}  // namespace steptrace
