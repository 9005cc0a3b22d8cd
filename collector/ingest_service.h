// The Ingest service. It uses gRPC's callback API, so a stream costs no thread, and takes requests
// as bytes, so that it can refuse one that would take too much memory to parse.
#pragma once

#include <atomic>

#include "access/gate.h"
#include "collector/intake.h"
#include "steptrace/v1/ingest.grpc.pb.h"

namespace steptrace {

// The server must be shut down before the intake is destroyed.
class IngestService : public pb::Ingest::WithRawCallbackMethod_Upload<pb::Ingest::Service> {
 public:
  IngestService(Intake& intake, const Gate& gate) : intake_(intake), gate_(gate) {}

  grpc::ServerBidiReactor<grpc::ByteBuffer, grpc::ByteBuffer>* Upload(
      grpc::CallbackServerContext* context) override;

  size_t streams() const { return streams_; }

 private:
  class Stream;

  // What each stream may have waiting to be committed.
  size_t BudgetBytes() const;

  std::chrono::microseconds Linger() const;

  Intake& intake_;
  const Gate& gate_;
  std::atomic<size_t> streams_ = 0;
};

}  // namespace steptrace
