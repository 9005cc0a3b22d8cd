// The Ingest service. It uses gRPC's callback API, so a stream costs no thread.
#pragma once

#include <atomic>

#include "collector/committer.h"
#include "steptrace/v1/ingest.grpc.pb.h"

namespace steptrace {

// The server must be shut down before the committer is destroyed.
class IngestService : public pb::Ingest::CallbackService {
 public:
  explicit IngestService(Committer& committer) : committer_(committer) {}

  grpc::ServerBidiReactor<pb::UploadRequest, pb::UploadResponse>* Upload(
      grpc::CallbackServerContext* context) override;

  size_t streams() const { return streams_; }

 private:
  class Stream;

  // What each stream may have waiting to be committed.
  size_t BudgetBytes() const;

  std::chrono::microseconds Linger() const;

  Committer& committer_;
  std::atomic<size_t> streams_ = 0;
};

}  // namespace steptrace
