#include "query/inquiries.h"

#include <grpcpp/server_context.h>

#include "access/rpc_gate.h"
#include "trace/bounded_parse.h"
#include "trace/rpc_status.h"

namespace steptrace {

grpc::Status Inquiries::Serve(grpc::ServerContext& call, Role role,
                              Snapshot::Visitor<Inquiry&> answer) {
  // Each has a thread, and keeps what it reads from being deleted.
  constexpr int kMostQueries = 64;
  const auto relay = call.client_metadata().find(kRelayKey);
  const bool relayed = relay != call.client_metadata().end();
  const absl::StatusOr<JobScope> jobs = gate_.Admit(CallerOf(call), relayed ? Role::kPeer : role);
  if (!jobs.ok()) return ToGrpc(jobs.status());
  Inquiry inquiry = {{*jobs, [&] { return call.IsCancelled(); }, [&] { call.TryCancel(); }}, &call};
  if (relayed) {
    pb::Relay& wanted = inquiry.relay.emplace();
    if (!ParseBounded({relay->second.data(), relay->second.size()}, kMostParts, wanted))
      return {grpc::INVALID_ARGUMENT, "the relay is malformed"};
    inquiry.reader.jobs.prefixes.assign(wanted.job_prefixes().begin(), wanted.job_prefixes().end());
  }
  const absl::Status status =
      ++count_ > kMostQueries
          ? Error(Code::kResourceExhausted,
                  "it is answering {} queries, which is its limit. Try again", kMostQueries)
          : answer(inquiry);
  --count_;
  inquiry.caveats.AddTo(call);
  return ToGrpc(status);
}

}  // namespace steptrace
