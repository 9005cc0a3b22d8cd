#include "collector/ingest_service.h"

#include <algorithm>
#include <deque>
#include <memory>
#include <mutex>

#include "trace/status.h"

namespace steptrace {
namespace {

constexpr size_t kAllStreamsBytes = size_t{32} << 20;
// Enough for a node's ranks to send a step each in one request.
constexpr size_t kMinBudgetBytes = size_t{256} << 10;
constexpr size_t kMaxBudgetBytes = size_t{4} << 20;
// Holds back a client that sends small requests and reads no answers.
constexpr size_t kMaxUnanswered = 64;

}  // namespace

// It owns itself until gRPC is done with it, and each request that is being committed shares in
// that.
class IngestService::Stream
    : public grpc::ServerBidiReactor<pb::UploadRequest, pb::UploadResponse> {
 public:
  static Stream* Start(IngestService& service) {
    const auto stream = std::make_shared<Stream>(service);
    const std::lock_guard lock(stream->mutex_);
    stream->self_ = stream;
    ++service.streams_;
    stream->Advance();
    return stream.get();
  }

  explicit Stream(IngestService& service) : service_(service) {}

  void OnReadDone(bool ok) override {
    const std::lock_guard lock(mutex_);
    reading_ = false;
    if (!ok || finished_) {
      client_done_ = true;
    } else {
      const size_t bytes = request_.ByteSizeLong();
      ++committing_;
      committing_bytes_ += bytes;
      service_.committer_.Submit(
          std::exchange(request_, {}), service_.Linger(),
          [self = self_, bytes](absl::StatusOr<pb::UploadResponse> response) {
            self->OnCommitted(bytes, std::move(response));
          });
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
  void OnCommitted(size_t bytes, absl::StatusOr<pb::UploadResponse> response) {
    const std::lock_guard lock(mutex_);
    --committing_;
    committing_bytes_ -= bytes;
    failure_.Update(response.status());
    // Answers go by position, so none may follow a request that got none.
    if (failure_.ok()) {
      response->set_budget_bytes(service_.BudgetBytes());
      responses_.push_back(*std::move(response));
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
      Finish({static_cast<grpc::StatusCode>(failure_.code()), Message(failure_)});
    } else if (!reading_ && committing_bytes_ < service_.BudgetBytes() &&
               committing_ + responses_.size() < kMaxUnanswered) {
      reading_ = true;
      StartRead(&request_);
    }
  }

  IngestService& service_;
  std::mutex mutex_;
  std::shared_ptr<Stream> self_;
  pb::UploadRequest request_;
  std::deque<pb::UploadResponse> responses_;
  size_t committing_ = 0;
  size_t committing_bytes_ = 0;
  absl::Status failure_;
  bool reading_ = false;
  bool writing_ = false;
  bool client_done_ = false;
  bool finished_ = false;
};

grpc::ServerBidiReactor<pb::UploadRequest, pb::UploadResponse>* IngestService::Upload(
    grpc::CallbackServerContext* /*context*/) {
  return Stream::Start(*this);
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
