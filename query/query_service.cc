#include "query/query_service.h"

#include <set>

#include "access/rpc_gate.h"
#include "query/answers.h"
#include "steptrace/v1/query.grpc.pb.h"
#include "storage/backup.h"
#include "trace/rpc_status.h"
#include "trace/status.h"

namespace steptrace {
namespace {

using Context = grpc::ServerContext;

// Each has a thread, and keeps what it reads from being deleted.
constexpr int kMostQueries = 64;

template <typename Response>
absl::Status Reply(absl::StatusOr<Response> answer, Response* response) {
  if (answer.ok()) response->Swap(&*answer);
  return answer.status();
}

template <typename Response>
auto SendTo(grpc::ServerWriter<Response>* writer) {
  return [writer](const Response& piece) {
    return writer->Write(piece) ? absl::OkStatus() : absl::CancelledError("the client is gone");
  };
}

class QueryService : public pb::Query::Service {
 public:
  QueryService(const Store& store, const Gate& gate) : store_(store), gate_(gate) {}

  grpc::Status Jobs(Context* context, const pb::JobsRequest* request,
                    pb::JobsResponse* response) override {
    return Read(context, {}, [&](const Snapshot& store) {
      return Reply(AnswerJobs(store, *request), response);
    });
  }

  grpc::Status Steps(Context* context, const pb::StepsRequest* request,
                     grpc::ServerWriter<pb::StepsResponse>* writer) override {
    return Read(context, {request->job()}, [&](const Snapshot& store) {
      return AnswerSteps(store, *request, SendTo(writer));
    });
  }

  grpc::Status Kernels(Context* context, const pb::KernelsRequest* request,
                       pb::KernelsResponse* response) override {
    return Read(context, {request->job()}, [&](const Snapshot& store) {
      return Reply(AnswerKernels(store, *request), response);
    });
  }

  grpc::Status Overview(Context* context, const pb::ReportRequest* request,
                        pb::OverviewResponse* response) override {
    return Report(context, AnswerOverview, *request, response);
  }

  grpc::Status Ops(Context* context, const pb::ReportRequest* request,
                   pb::OpsResponse* response) override {
    return Report(context, AnswerOps, *request, response);
  }

  grpc::Status Input(Context* context, const pb::ReportRequest* request,
                     pb::InputResponse* response) override {
    return Report(context, AnswerInput, *request, response);
  }

  grpc::Status Memory(Context* context, const pb::ReportRequest* request,
                      pb::MemoryResponse* response) override {
    return Report(context, AnswerMemory, *request, response);
  }

  grpc::Status Placement(Context* context, const pb::ReportRequest* request,
                         pb::PlacementResponse* response) override {
    return Report(context, AnswerPlacement, *request, response);
  }

  grpc::Status Incidents(Context* context, const pb::ReportRequest* request,
                         pb::IncidentsResponse* response) override {
    return Report(context, AnswerIncidents, *request, response);
  }

  grpc::Status Stragglers(Context* context, const pb::ReportRequest* request,
                          pb::StragglersResponse* response) override {
    return Report(context, AnswerStragglers, *request, response);
  }

  grpc::Status Why(Context* context, const pb::ReportRequest* request,
                   pb::WhyResponse* response) override {
    return Report(context, AnswerWhy, *request, response);
  }

  grpc::Status Goodput(Context* context, const pb::ReportRequest* request,
                       pb::GoodputResponse* response) override {
    return Report(context, AnswerGoodput, *request, response);
  }

  grpc::Status Diff(Context* context, const pb::DiffRequest* request,
                    pb::Comparison* response) override {
    return Read(
        context, {request->before().job(), request->after().job()},
        [&](const Snapshot& store) { return Reply(AnswerDiff(store, *request), response); });
  }

  grpc::Status Top(Context* context, const pb::TopRequest* request,
                   pb::TopResponse* response) override {
    return Read(context, {},
                [&](const Snapshot& store) { return Reply(AnswerTop(store, *request), response); });
  }

  grpc::Status Export(Context* context, const pb::ExportRequest* request,
                      grpc::ServerWriter<pb::ExportResponse>* writer) override {
    return Read(context, {request->job()}, [&](const Snapshot& store) {
      return AnswerExport(store, *request, SendTo(writer));
    });
  }

  grpc::Status Status(Context* context, const pb::StatusRequest* /*request*/,
                      pb::StatusResponse* response) override {
    return Serve(context, Role::kRead, [&](const Reader& reader) {
      return Reply(AnswerStatus(store_, &reader), response);
    });
  }

  grpc::Status Verify(Context* context, const pb::VerifyRequest* request,
                      pb::VerifyResponse* response) override {
    return Serve(context, Role::kAdmin, [&](const Reader& reader) {
      return Reply(AnswerVerify(store_.Read(&reader), *request), response);
    });
  }

  grpc::Status Backup(Context* context, const pb::BackupRequest* /*request*/,
                      grpc::ServerWriter<pb::BackupResponse>* writer) override {
    return Serve(context, Role::kAdmin, [&](const Reader& reader) {
      if (!reader.jobs.all())
        return absl::PermissionDeniedError("a backup needs the role admin for all jobs");
      pb::BackupResponse piece;
      return WriteBackup(store_.Read(&reader), [&](std::string_view bytes) {
        piece.set_data(bytes.data(), bytes.size());
        return SendTo(writer)(piece);
      });
    });
  }

 private:
  // Every call goes through this.
  grpc::Status Serve(Context* context, Role role, Snapshot::Visitor<const Reader&> answer) {
    const absl::StatusOr<JobScope> jobs = gate_.Admit(CallerOf(*context), role);
    if (!jobs.ok()) return ToGrpc(jobs.status());
    const absl::Status status =
        ++queries_ > kMostQueries
            ? Error(Code::kResourceExhausted,
                    "it is answering {} queries, which is its limit. Try again", kMostQueries)
            : answer({*jobs, [context] { return context->IsCancelled(); },
                      [context] { context->TryCancel(); }});
    --queries_;
    return ToGrpc(status);
  }

  // For a question about `jobs`.
  grpc::Status Read(Context* context, const std::set<std::string>& jobs,
                    Snapshot::Visitor<const Snapshot&> answer) {
    return Serve(context, Role::kRead, [&](const Reader& reader) {
      const Snapshot store = store_.Read(&reader);
      uint64_t expired = 0;
      for (const std::string& job : jobs)
        expired += store.Job(job).value_or(pb::JobState()).expired_steps();
      if (expired > 0)
        context->AddTrailingMetadata("steptrace-expired-steps", std::to_string(expired));
      return answer(store);
    });
  }

  template <typename Response>
  grpc::Status Report(Context* context, absl::StatusOr<Response> (*answer)(const JobView&),
                      const pb::ReportRequest& request, Response* response) {
    return Read(context, {request.job()}, [&](const Snapshot& store) {
      ASSIGN_OR_RETURN(const JobView view, JobView::Open(store, request.job(), request.filter()));
      return Reply(answer(view), response);
    });
  }

  const Store& store_;
  const Gate& gate_;
  std::atomic<int> queries_ = 0;
};

}  // namespace

std::shared_ptr<grpc::Service> MakeQueryService(const Store& store, const Gate& gate) {
  return std::make_shared<QueryService>(store, gate);
}

}  // namespace steptrace
