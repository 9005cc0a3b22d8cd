#include "query/query_service.h"

#include "query/answers.h"
#include "steptrace/v1/query.grpc.pb.h"
#include "trace/rpc_status.h"
#include "trace/status.h"

namespace steptrace {
namespace {

template <typename Response>
grpc::Status Reply(absl::StatusOr<Response> answer, Response* response) {
  if (answer.ok()) response->Swap(&*answer);
  return ToGrpc(answer.status());
}

template <typename Response>
auto SendTo(grpc::ServerWriter<Response>* writer) {
  return [writer](const Response& piece) {
    return writer->Write(piece) ? absl::OkStatus() : absl::CancelledError("the client is gone");
  };
}

class QueryService : public pb::Query::Service {
 public:
  explicit QueryService(const Store& store) : store_(store) {}

  grpc::Status Jobs(grpc::ServerContext* /*context*/, const pb::JobsRequest* request,
                    pb::JobsResponse* response) override {
    return Reply(AnswerJobs(store_.Read(), *request), response);
  }

  grpc::Status Steps(grpc::ServerContext* /*context*/, const pb::StepsRequest* request,
                     grpc::ServerWriter<pb::StepsResponse>* writer) override {
    return ToGrpc(AnswerSteps(store_.Read(), *request, SendTo(writer)));
  }

  grpc::Status Kernels(grpc::ServerContext* /*context*/, const pb::KernelsRequest* request,
                       pb::KernelsResponse* response) override {
    return Reply(AnswerKernels(store_.Read(), *request), response);
  }

  grpc::Status Overview(grpc::ServerContext* /*context*/, const pb::ReportRequest* request,
                        pb::OverviewResponse* response) override {
    return Report(AnswerOverview, *request, response);
  }

  grpc::Status Ops(grpc::ServerContext* /*context*/, const pb::ReportRequest* request,
                   pb::OpsResponse* response) override {
    return Report(AnswerOps, *request, response);
  }

  grpc::Status Input(grpc::ServerContext* /*context*/, const pb::ReportRequest* request,
                     pb::InputResponse* response) override {
    return Report(AnswerInput, *request, response);
  }

  grpc::Status Memory(grpc::ServerContext* /*context*/, const pb::ReportRequest* request,
                      pb::MemoryResponse* response) override {
    return Report(AnswerMemory, *request, response);
  }

  grpc::Status Placement(grpc::ServerContext* /*context*/, const pb::ReportRequest* request,
                         pb::PlacementResponse* response) override {
    return Report(AnswerPlacement, *request, response);
  }

  grpc::Status Incidents(grpc::ServerContext* /*context*/, const pb::ReportRequest* request,
                         pb::IncidentsResponse* response) override {
    return Report(AnswerIncidents, *request, response);
  }

  grpc::Status Stragglers(grpc::ServerContext* /*context*/, const pb::ReportRequest* request,
                          pb::StragglersResponse* response) override {
    return Report(AnswerStragglers, *request, response);
  }

  grpc::Status Why(grpc::ServerContext* /*context*/, const pb::ReportRequest* request,
                   pb::WhyResponse* response) override {
    return Report(AnswerWhy, *request, response);
  }

  grpc::Status Goodput(grpc::ServerContext* /*context*/, const pb::ReportRequest* request,
                       pb::GoodputResponse* response) override {
    return Report(AnswerGoodput, *request, response);
  }

  grpc::Status Diff(grpc::ServerContext* /*context*/, const pb::DiffRequest* request,
                    pb::Comparison* response) override {
    return Reply(AnswerDiff(store_.Read(), *request), response);
  }

  grpc::Status Top(grpc::ServerContext* /*context*/, const pb::TopRequest* request,
                   pb::TopResponse* response) override {
    return Reply(AnswerTop(store_.Read(), *request), response);
  }

  grpc::Status Export(grpc::ServerContext* /*context*/, const pb::ExportRequest* request,
                      grpc::ServerWriter<pb::ExportResponse>* writer) override {
    return ToGrpc(AnswerExport(store_.Read(), *request, SendTo(writer)));
  }

  grpc::Status Status(grpc::ServerContext* /*context*/, const pb::StatusRequest* /*request*/,
                      pb::StatusResponse* response) override {
    return Reply(AnswerStatus(store_), response);
  }

 private:
  template <typename Response>
  grpc::Status Report(absl::StatusOr<Response> (*answer)(const JobView&),
                      const pb::ReportRequest& request, Response* response) const {
    const Snapshot snapshot = store_.Read();
    const absl::StatusOr<JobView> view = JobView::Open(snapshot, request.job(), request.filter());
    return view.ok() ? Reply(answer(*view), response) : ToGrpc(view.status());
  }

  const Store& store_;
};

}  // namespace

std::shared_ptr<grpc::Service> MakeQueryService(const Store& store) {
  return std::make_shared<QueryService>(store);
}

}  // namespace steptrace
